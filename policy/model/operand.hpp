#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "policy/body/document.hpp"
#include "policy/model/decimal.hpp"
#include "policy/model/match_result.hpp"

namespace holdpoint::policy {

// A value that the policy compares a field with.
struct Operand {
  enum class Type : std::uint8_t { text, number, boolean };

  Type type = Type::text;
  std::string text;               // a boolean is `true` or `false`
  std::optional<Decimal> number;  // also set for a text that parses as a number
};

// One value of a call.
struct Scalar {
  Value::Type type;
  std::string_view text;
  bool folded = false;  // `text` is NFKC-folded, so compare it with the folded operands
};

// A set of operands with logarithmic look-up.
class OperandSet {
 public:
  void add_operand(const Operand& operand);
  [[nodiscard]] bool contains(const Operand& operand) const;

  // Whether `text` equals a text operand when letter case is ignored.
  [[nodiscard]] bool contains_caseless(std::string_view text) const;
  // Whether `value` equals an operand. Indeterminate against an operand of another type.
  [[nodiscard]] MatchResult match_value(const Scalar& value) const;

 private:
  using Texts = std::set<std::string, std::less<>>;
  MatchResult match_text(const Scalar& value, const std::optional<Decimal>& number) const;

  Texts booleans_, texts_, folded_texts_, caseless_texts_;
  std::set<Decimal> numbers_, numbers_in_texts_;
  bool has_non_numeric_text_ = false;
};

}  // namespace holdpoint::policy
