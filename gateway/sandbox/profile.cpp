#include "gateway/sandbox/profile.hpp"

#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <utility>

#include "policy/base/json_fields.hpp"

namespace holdpoint::sandbox {
namespace {

constexpr std::array profile_lists{
    std::pair("credential_variables", &Profile::credential_variables),
    std::pair("secret_variables", &Profile::secret_variables),
    std::pair("secret_files", &Profile::secret_files),
    std::pair("read_only_files", &Profile::read_only_files)};

}  // namespace

std::string Profile::to_json() const {
  boost::json::object object{{"proxies_loopback", proxies_loopback}};
  for (const auto& [name, list] : profile_lists) {
    object[name] = boost::json::array((this->*list).begin(), (this->*list).end());
  }
  return boost::json::serialize(object);
}

std::optional<Profile> Profile::parse_json(std::string_view json) {
  auto object = parse_json_object(json).value_or(boost::json::object());
  Profile profile{.proxies_loopback = object["proxies_loopback"] == true};
  for (const auto& [name, list] : profile_lists) {
    const auto* items = object[name].if_array();
    if (items == nullptr) return std::nullopt;
    for (const auto& item : *items) {
      if (!item.is_string()) return std::nullopt;
      (profile.*list).emplace_back(item.get_string());
    }
  }
  return profile;
}

}  // namespace holdpoint::sandbox
