#include "policy/model/amount.hpp"

#include <fmt/format.h>

#include "policy/model/decimal.hpp"

namespace holdpoint::policy {

std::optional<Amount> parse_amount(std::string_view text) {
  static const Decimal upper_bound = *Decimal::parse_decimal(format_amount(max_amount));
  const auto number = Decimal::parse_decimal(text);
  if (!number || *number < Decimal() || *number > upper_bound) return std::nullopt;
  return number->scale_and_round_up(6);
}

std::string format_amount(Amount amount) {
  std::string text = fmt::format("{}.{:06}", amount / amount_unit, amount % amount_unit);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

}  // namespace holdpoint::policy
