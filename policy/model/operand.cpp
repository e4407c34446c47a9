#include "policy/model/operand.hpp"

#include <algorithm>

#include "policy/base/unicode.hpp"

namespace holdpoint::policy {

void OperandSet::add_operand(const Operand& operand) {
  if (operand.type == Operand::Type::boolean) {
    booleans_.insert(operand.text);
    return;
  }
  const bool is_text = operand.type == Operand::Type::text;
  if (operand.number) (is_text ? numbers_in_texts_ : numbers_).insert(*operand.number);
  if (!is_text) return;
  texts_.insert(operand.text);
  folded_texts_.insert(fold_nfkc(operand.text));
  caseless_texts_.insert(fold_case(operand.text));
  has_non_numeric_text_ = has_non_numeric_text_ || !operand.number;
}

bool OperandSet::contains(const Operand& operand) const {
  if (operand.type == Operand::Type::boolean) return booleans_.contains(operand.text);
  if (operand.type == Operand::Type::text) return texts_.contains(operand.text);
  return operand.number && numbers_.contains(*operand.number);
}

bool OperandSet::contains_caseless(std::string_view text) const {
  return !caseless_texts_.empty() && caseless_texts_.contains(fold_case(text));
}

MatchResult OperandSet::match_value(const Scalar& value) const {
  const auto number = Decimal::parse_decimal(value.text);
  MatchResult found = texts_.empty() ? MatchResult::no : match_text(value, number);
  if (!numbers_.empty()) {
    found = std::max(
        found, number ? to_match_result(numbers_.contains(*number)) : MatchResult::indeterminate);
  }
  if (!booleans_.empty()) {
    const bool is_boolean = value.text == "true" || value.text == "false";
    found = std::max(found, is_boolean ? to_match_result(booleans_.contains(value.text))
                                       : MatchResult::indeterminate);
  }
  return found;
}

MatchResult OperandSet::match_text(const Scalar& value,
                                   const std::optional<Decimal>& number) const {
  const bool is_same_number = number && numbers_in_texts_.contains(*number);
  if (value.type != Value::Type::string) {
    if (is_same_number) return MatchResult::yes;
    return number && !has_non_numeric_text_ ? MatchResult::no : MatchResult::indeterminate;
  }
  if ((value.folded ? folded_texts_ : texts_).contains(value.text)) return MatchResult::yes;
  // "1.10" and "1.1" are equal as numbers, but differ as version strings.
  return is_same_number ? MatchResult::indeterminate : MatchResult::no;
}

}  // namespace holdpoint::policy
