#include "policy/model/decimal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "policy/base/ascii.hpp"

namespace holdpoint::policy {
namespace {

bool consume_one_of(std::string_view& text, std::string_view characters) {
  if (text.empty() || characters.find(text.front()) == std::string_view::npos) return false;
  text.remove_prefix(1);
  return true;
}

std::string_view consume_digits(std::string_view& text) {
  const auto end = std::ranges::find_if(text, [](char c) { return c < '0' || c > '9'; });
  const std::string_view digits(text.begin(), end);
  text.remove_prefix(digits.size());
  return digits;
}

}  // namespace

std::optional<Decimal> Decimal::parse_decimal(std::string_view text) {
  Decimal number;
  number.sign_ = consume_one_of(text, "-") ? -1 : 1;
  const auto integer_part = consume_digits(text);
  if (integer_part.empty() || (integer_part.size() > 1 && integer_part.front() == '0'))
    return std::nullopt;
  number.digits_ = integer_part;
  number.exponent_ = static_cast<std::int64_t>(integer_part.size());
  if (consume_one_of(text, ".")) {
    const auto fraction = consume_digits(text);
    if (fraction.empty()) return std::nullopt;
    number.digits_ += fraction;
  }
  if (consume_one_of(text, "eE")) {
    const bool negative = text.starts_with('-');
    consume_one_of(text, "+-");
    const auto power = ascii::parse_integer<std::int32_t>(consume_digits(text));
    if (!power) return std::nullopt;
    number.exponent_ += negative ? -*power : *power;
  }
  if (!text.empty()) return std::nullopt;

  const auto first = number.digits_.find_first_not_of('0');
  if (first == std::string::npos) return Decimal();
  number.digits_.erase(number.digits_.find_last_not_of('0') + 1).erase(0, first);
  number.exponent_ -= static_cast<std::int64_t>(first);
  return number;
}

std::string Decimal::to_canonical_text() const {
  return fmt::format("{}0.{}0e{}", sign_ < 0 ? "-" : "", digits_, exponent_);
}

std::int64_t Decimal::scale_and_round_up(int power) const {
  if (sign_ == 0) return 0;
  const auto digit_count = static_cast<std::size_t>(std::max<std::int64_t>(exponent_ + power, 0));
  std::int64_t value = 0;
  for (std::size_t i = 0; i < digit_count; ++i) {
    value = value * 10 + (i < digits_.size() ? digits_[i] - '0' : 0);
  }
  return digits_.size() > digit_count ? value + 1 : value;
}

std::strong_ordering Decimal::operator<=>(const Decimal& other) const {
  if (sign_ != other.sign_) return sign_ <=> other.sign_;
  const auto magnitude = std::tie(exponent_, digits_);
  const auto other_magnitude = std::tie(other.exponent_, other.digits_);
  return sign_ < 0 ? other_magnitude <=> magnitude : magnitude <=> other_magnitude;
}

}  // namespace holdpoint::policy
