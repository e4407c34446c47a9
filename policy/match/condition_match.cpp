#include "policy/match/condition_match.hpp"

#include <re2/re2.h>

#include "policy/base/encoding.hpp"
#include "policy/base/search.hpp"
#include "policy/base/unicode.hpp"

namespace holdpoint::policy {
namespace {

using Test = Condition::Test;

ConditionResult evaluate_pattern(const Condition& condition, std::string_view text) {
  if (!is_utf8(text)) return ConditionResult::invalid_utf8;
  const re2::StringPiece input(text.data(), text.size());
  const bool matched = RE2::FullMatch(input, *condition.pattern);
  // Otherwise a value with a line break would never match `.*DROP.*`.
  const bool is_indeterminate = !matched && text.find('\n') != std::string_view::npos &&
                                RE2::FullMatch(input, *condition.multiline_pattern);
  return is_indeterminate ? ConditionResult::line_break : to_condition_result(matched);
}

ConditionResult evaluate_substring(const Condition& condition, const Scalar& value) {
  const auto matches_text = [&](std::string_view text, std::string_view operand) {
    return condition.test == Test::contains ? find_bytes(text, operand) != std::string_view::npos
                                            : text.starts_with(operand);
  };
  const std::string& operand = condition.operands[0].text;
  if (matches_text(value.text, value.folded ? fold_nfkc(operand) : operand))
    return ConditionResult::holds;
  if (!is_utf8(value.text)) return ConditionResult::invalid_utf8;
  return matches_text(fold_case(value.text), fold_case(operand)) ? ConditionResult::letter_case
                                                                 : ConditionResult::mismatch;
}

// Returns why a membership test is indeterminate, without a scan of the operands.
ConditionResult classify_membership(const Condition& condition, const Scalar& value) {
  const bool is_numeric_string =
      value.type == Value::Type::string && Decimal::parse_decimal(value.text);
  return is_numeric_string && condition.operands[0].type != Operand::Type::boolean
             ? ConditionResult::number_format
             : ConditionResult::other_type;
}

ConditionResult evaluate_membership(const Condition& condition, const Scalar& value,
                                    bool in_allow) {
  const bool is_negated = condition.test == Test::not_in;
  const MatchResult found = condition.operand_set.match_value(value);
  if (found == MatchResult::indeterminate) return classify_membership(condition, value);
  // Where a mismatch lets the call through, an upstream that ignores case could still see a match.
  if (found == MatchResult::no && is_negated == in_allow &&
      condition.operand_set.contains_caseless(value.text)) {
    return ConditionResult::letter_case;
  }
  return to_condition_result((found == MatchResult::yes) != is_negated);
}

ConditionResult evaluate_value(const Condition& condition, const Scalar& value, bool in_allow) {
  using Type = Value::Type;
  if (value.type == Type::null)
    return ConditionResult::null_value;  // some upstreams treat null as absent
  if (condition.test == Test::present)
    return to_condition_result(condition.operands[0].text == "true");
  if (value.type == Type::array) return ConditionResult::array_value;
  if (value.type == Type::object) return ConditionResult::object_value;
  if (condition.test <= Test::not_in) return evaluate_membership(condition, value, in_allow);
  if (condition.test >= Test::matches) {
    if (value.type == Type::boolean) return ConditionResult::other_type;
    return condition.test == Test::matches ? evaluate_pattern(condition, value.text)
                                           : evaluate_substring(condition, value);
  }
  const auto number = Decimal::parse_decimal(value.text);
  if (!number) return ConditionResult::not_number;
  const auto order = *number <=> *condition.operands[0].number;
  if (std::is_eq(order))
    return to_condition_result(condition.test == Test::gte || condition.test == Test::lte);
  return to_condition_result(std::is_gt(order) ==
                             (condition.test == Test::gt || condition.test == Test::gte));
}

}  // namespace

ConditionResult evaluate_field(const Condition& condition, Field::State state, const Scalar& value,
                               bool in_allow) {
  if (state == Field::State::found) return evaluate_value(condition, value, in_allow);
  if (state == Field::State::ambiguous) return ConditionResult::ambiguous_field;
  if (condition.test != Test::present) return ConditionResult::missing;
  return condition.operands[0].text == "false" ? ConditionResult::holds : ConditionResult::absent;
}

}  // namespace holdpoint::policy
