#include "policy/match/condition_failure.hpp"

#include <fmt/format.h>

#include <utility>

#include "policy/model/describe.hpp"

namespace holdpoint::policy {
namespace {

std::string describe_for_caller(const Condition& condition, const Redaction& redaction) {
  constexpr std::size_t max_operand_count = 5;
  if (condition.test != Condition::Test::present && is_redacted_field(condition.field, redaction)) {
    return format_description(condition, 0) + std::string(redacted_text);
  }
  const std::size_t count = condition.operands.size();
  std::string text = format_description(condition, max_operand_count);
  if (count > max_operand_count) text += fmt::format(" and {} more", count - max_operand_count);
  return text;
}

std::string_view describe_mismatch(Condition::Test test) {
  using enum Condition::Test;
  switch (test) {
    case equals:
      return "the value is different";
    case in:
      return "the value is not in the list";
    case not_in:
      return "the value is in the list";
    case gt:
    case gte:
      return "the value is too small";
    case lt:
    case lte:
      return "the value is too large";
    case present:
      return "the field is present";
    default:
      return "the value does not match";
  }
}

std::string_view describe_result(const ConditionFailure& failure) {
  using enum ConditionResult;
  switch (failure.result) {
    case mismatch:
      return describe_mismatch(failure.condition->test);
    case absent:
    case missing:
      return "the field is missing";
    case null_value:
      return "the value is null";
    case array_value:
      return "the value is an array, not a single value";
    case object_value:
      return "the value is an object, not a single value";
    case not_number:
      return "the value is not a number";
    case other_type:
      return "the value has a different type than the condition expects";
    case number_format:
      return "the value is equal as a number, but not as a string";
    case letter_case:
      return "the value matches only if letter case is ignored";
    case line_break:
      return "the value has a line break";
    case invalid_utf8:
      return "the value is not valid UTF-8";
    case path_encoding:
      return "the result depends on how the upstream decodes the path";
    case in_query_and_body:
      return "the field is in both the query and the body";
    case unparsed_fields:
      return "the body or query has no unambiguous fields; check its syntax and Content-Type";
    case ambiguous_field:
      return "the field is repeated, is spelled in another letter case, or has a parent of "
             "another type";
    case holds:
      break;
  }
  return {};
}

}  // namespace

bool is_redacted_field(const CallField& field, const Redaction& redaction) {
  if (!field.has_field_path()) {
    return redaction.is_redacted_name(field.name) ||
           (field.source == CallField::Source::header && is_credential_header(field.name));
  }
  if (field.source == CallField::Source::query &&
      is_credential_parameter(field.path.steps.back().key)) {
    return true;
  }
  Redaction::MatchState state;
  for (const FieldPath::Step& step : field.path.steps) {
    if (step.kind == FieldPath::Step::Kind::key) state = redaction.enter_field(state, step.key);
    if (state.is_redacted) return true;
  }
  return false;
}

std::string_view get_failure_code(ConditionResult result) {
  if (result == ConditionResult::mismatch) return "mismatch";
  if (result <= ConditionResult::missing) return "missing";
  return result <= ConditionResult::other_type ? "wrong_type" : "ambiguous";
}

std::string explain_failure(const ConditionFailure& failure, const Redaction& redaction) {
  return fmt::format("{}: {}", describe_for_caller(*failure.condition, redaction),
                     describe_result(failure));
}

std::string explain_conditions(const std::vector<Condition>& conditions,
                               const Redaction& redaction) {
  std::string text;
  for (const Condition& condition : conditions) {
    text += (text.empty() ? "" : " and ") + describe_for_caller(condition, redaction);
  }
  return text;
}

}  // namespace holdpoint::policy
