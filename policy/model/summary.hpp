#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/base/error.hpp"
#include "policy/model/condition.hpp"

namespace holdpoint::policy {

// A summary template: text with `{field}` and `{field | money: currency}` placeholders. `{{` and
// `}}` are literal braces.
struct Summary {
  [[nodiscard]] static Expected<Summary> parse(std::string_view text);

  struct TemplatePart {
    std::string literal;
    std::optional<CallField> field;  // follows the literal
    // The argument of the `money` filter is one of these.
    std::string currency_code;
    std::optional<CallField> currency_field;

    [[nodiscard]] bool has_money_filter() const { return !currency_code.empty() || currency_field; }
  };
  std::string text;
  std::vector<TemplatePart> parts;
};

}  // namespace holdpoint::policy
