#include "policy/model/quantity_name.hpp"

#include <algorithm>
#include <initializer_list>

#include "policy/base/ascii.hpp"

namespace holdpoint::policy {

std::string get_leaf_name(std::string_view path) {
  return ascii::to_lower(ascii::split_once(path.substr(path.rfind('.') + 1), '[').first);
}

bool is_quantity_name(std::string_view name, bool is_in_summary) {
  const auto has_suffix = [&](std::initializer_list<std::string_view> suffixes) {
    return std::ranges::any_of(suffixes, [&](auto suffix) { return name.ends_with(suffix); });
  };
  if (has_suffix({"id", "ids", "_no", "account", "number", "code"})) return false;
  for (const std::string_view word : {"amount", "total", "price", "quantity", "qty", "cents"}) {
    if (name.contains(word)) return true;
  }
  return is_in_summary && has_suffix({"count", "size", "limit", "value", "sum", "cost", "fee",
                                      "percent", "units", "seats", "credits", "points", "replicas",
                                      "days", "hours", "minutes", "seconds"});
}

}  // namespace holdpoint::policy
