#pragma once

#include <map>
#include <optional>
#include <string>

#include "policy/body/body_view.hpp"
#include "policy/match/call.hpp"
#include "policy/match/condition_failure.hpp"
#include "policy/match/entry_match.hpp"
#include "policy/match/lookup_plan.hpp"
#include "policy/model/match_result.hpp"
#include "policy/model/policy.hpp"

namespace holdpoint::policy {

// Reads a call's fields for conditions and summaries. Its arguments must outlive it.
class CallReader {
 public:
  CallReader(const Api& api, const Call& call, const BodyView& body)
      : api_(api), call_(call), body_(body) {}

  // Whether all conditions of `entry` hold. A `[*]` field must pass for every value in an allow,
  // and for any value in a denial or a gate.
  MatchResult evaluate_conditions(const Entry& entry, const Operation& operation, bool in_allow);

  // Returns the sum of the values of `field`, or nullopt if there is none, or if one is ambiguous
  // or not a valid amount. `entry` may be null.
  std::optional<Amount> read_amount(const CallField& field, const Entry* entry,
                                    const Operation& operation);

  // `entry` provides the placeholder names, and may be null.
  PartialSummary fill_summary(const Summary& summary, const Entry* entry,
                              const Operation& operation);
  LookupArgument read_lookup_argument(const CallField& field, const Entry* entry,
                                      const Operation& operation);

  // The first condition that did not hold in the latest evaluate_conditions(), if any.
  [[nodiscard]] const ConditionFailure& get_last_failure() const { return last_failure_; }
  [[nodiscard]] TestedParts get_tested_parts() const { return tested_; }

 private:
  // The value of a header, a placeholder or a caller field.
  struct Text {
    Field::State state = Field::State::missing;
    std::string value;
  };

  ConditionResult evaluate_condition(const Condition& condition, const Entry& entry,
                                     const Operation& operation, bool in_allow);
  std::string format_field(const CallField& field, const Entry* entry, const Operation& operation);
  Text read_text(const CallField& field, const Entry* entry, std::string_view path) const;
  const Fields& get_fields(CallField::Source source, const Operation& operation);
  bool is_in_query_and_body(const CallField& field, const Operation& operation);

  const Api& api_;
  const Call& call_;
  const BodyView& body_;
  std::optional<Fields> query_;
  // The fields of the root field or ref update that `parsed_operation_` points to.
  std::optional<Fields> operation_fields_;
  const void* parsed_operation_ = nullptr;
  // Results that all operations of the call share.
  std::map<const Condition*, ConditionResult> shared_results_;
  TestedParts tested_;
  ConditionFailure last_failure_;
};

// Whether `field` is a header that may carry the caller's key. Its value is never tested or shown.
bool may_hold_credential(const CallField& field);

}  // namespace holdpoint::policy
