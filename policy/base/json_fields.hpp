#pragma once

#include <boost/json/object.hpp>
#include <boost/json/parse.hpp>
#include <optional>
#include <string_view>

// For small JSON documents that the policy does not evaluate, such as an issuer's responses.
namespace holdpoint {

inline std::optional<boost::json::object> parse_json_object(std::string_view text) {
  boost::system::error_code error;
  auto value = boost::json::parse(text, error);
  if (error || !value.is_object()) return std::nullopt;
  return std::move(value.get_object());
}

// Returns an empty view unless `object` has a string member called `name`.
inline std::string_view get_string_member(const boost::json::object& object,
                                          std::string_view name) {
  const auto* value = object.if_contains(name);
  return value != nullptr && value->is_string() ? value->get_string() : std::string_view();
}

}  // namespace holdpoint
