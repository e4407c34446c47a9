#pragma once

#include <cstdint>

#include "policy/model/condition.hpp"
#include "policy/model/match_result.hpp"

namespace holdpoint::policy {

// A MatchResult with its cause, in the same order: std::min is AND, and std::max is OR.
enum class ConditionResult : std::uint8_t {
  // False.
  mismatch,
  absent,  // `present: true`
  // Indeterminate: no value.
  missing,
  // Indeterminate: a value of the wrong type.
  null_value,
  array_value,
  object_value,
  not_number,
  other_type,
  // Indeterminate: upstreams differ in how they read the value.
  number_format,
  letter_case,
  line_break,
  invalid_utf8,
  path_encoding,
  in_query_and_body,
  unparsed_fields,
  ambiguous_field,
  // True.
  holds,
};

constexpr ConditionResult to_condition_result(bool holds) {
  return holds ? ConditionResult::holds : ConditionResult::mismatch;
}

constexpr MatchResult to_match_result(ConditionResult result) {
  if (result == ConditionResult::holds) return MatchResult::yes;
  return result <= ConditionResult::absent ? MatchResult::no : MatchResult::indeterminate;
}

// Applies the condition's test to one value of its field. `value` is used only if `state` is found.
ConditionResult evaluate_field(const Condition& condition, Field::State state, const Scalar& value,
                               bool in_allow);

}  // namespace holdpoint::policy
