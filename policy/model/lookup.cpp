#include "policy/model/lookup.hpp"

#include <fmt/format.h>

namespace holdpoint::policy {

std::string describe_lookup(const Lookup& lookup) {
  std::string text = fmt::format("{}: GET {}", lookup.name, lookup.path.text);
  for (const auto& field : lookup.fields) {
    text += fmt::format("{}{}{}", &field == lookup.fields.data() ? " for " : ", ", field.path.text,
                        field.must_not_change ? " (must not change)" : "");
  }
  return text;
}

}  // namespace holdpoint::policy
