#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace holdpoint::policy {

// A budget's quantity in millionths, so that sums of decimal fractions are exact.
using Amount = std::int64_t;
inline constexpr Amount amount_unit = 1'000'000;
inline constexpr Amount max_amount = 1'000'000'000'000 * amount_unit;

// Parses a JSON number from 0 to 10^12. Digits after the sixth decimal place round up.
std::optional<Amount> parse_amount(std::string_view text);
// Returns nullopt if either operand is nullopt, or if the sum is greater than max_amount.
inline std::optional<Amount> add_amounts(std::optional<Amount> left, std::optional<Amount> right) {
  if (!left || !right || *left + *right > max_amount) return std::nullopt;
  return *left + *right;
}
// Returns a JSON number with no trailing zero in its fraction. `amount` is not negative.
std::string format_amount(Amount amount);

}  // namespace holdpoint::policy
