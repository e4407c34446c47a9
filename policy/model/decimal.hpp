#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace holdpoint::policy {

// An arbitrary-precision decimal number: 100000.000000000001 is greater than 100000.
class Decimal {
 public:
  // Accepts JSON number syntax only. Upstreams disagree on forms such as `010`, `+5` and `1,000`.
  static std::optional<Decimal> parse_decimal(std::string_view text);

  // Equal values give the same text.
  [[nodiscard]] std::string to_canonical_text() const;

  // Returns the magnitude times 10^`power`, rounded up. The result must fit.
  [[nodiscard]] std::int64_t scale_and_round_up(int power) const;

  std::strong_ordering operator<=>(const Decimal& other) const;
  bool operator==(const Decimal&) const = default;

 private:
  // The value is sign_ * 0.digits_ * 10^exponent_, and digits_ has no zero at either end.
  int sign_ = 0;
  std::int64_t exponent_ = 0;
  std::string digits_;
};

}  // namespace holdpoint::policy
