#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/body/redaction.hpp"
#include "policy/match/condition_match.hpp"

namespace holdpoint::policy {

// A condition that was false or indeterminate.
struct ConditionFailure {
  const Condition* condition = nullptr;
  ConditionResult result = ConditionResult::holds;
};

// Whether `redaction` names `field`, or it is a header or query parameter that carries a
// credential.
bool is_redacted_field(const CallField& field, const Redaction& redaction);

// "mismatch", "missing", "wrong_type" or "ambiguous".
std::string_view get_failure_code(ConditionResult result);

// "body.amount lte 1000: the value is too large". It contains no value of the call, and no operand
// of a redacted field.
std::string explain_failure(const ConditionFailure& failure, const Redaction& redaction);
// "body.amount gt 1000 and query.live equals true", with operands as in explain_failure().
std::string explain_conditions(const std::vector<Condition>& conditions,
                               const Redaction& redaction);

}  // namespace holdpoint::policy
