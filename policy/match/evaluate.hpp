#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/match/call.hpp"
#include "policy/model/policy.hpp"
#include "policy/protocols/attributes.hpp"

// These functions are thread-safe. Their cost grows only with the number of entries that have a
// glob or no path.
namespace holdpoint::policy {

// A budget that covers a call.
struct BudgetMatch {
  const Budget* budget = nullptr;
  std::optional<Amount> amount;  // nullopt if it is missing, negative or unreadable
};

struct LookupPlan;

// Its pointers and views refer to the Api.
struct Verdict {
  enum class Kind : std::uint8_t { allow, deny, gate };
  // The check that refused the call.
  enum class Cause : std::uint8_t {
    none,
    method,
    protocol,
    path,
    denied,
    not_allowed,
    method_override,
    pagination,
    ambiguous,
    ungated_approval
  };

  Kind kind = Kind::deny;
  Cause cause = Cause::none;
  // For a denial: a sentence that names the entry or rule and its line. It may name a GraphQL root
  // field or a git ref, and contains no other value from the query, a header or the body.
  std::string reason;
  int denial_line = 0;                 // of the entry or rule that `reason` names first, or 0
  std::string_view condition_failure;  // for a denial that a condition caused: get_failure_code()

  Method method = Method::get;
  const Rule* rule = nullptr;         // the rule that gates the call
  const Entry* allowed_by = nullptr;  // null without an allow-list
  const Entry* covered_by = nullptr;  // the denial, or the rule's entry; null if gated by method
  bool is_indeterminate = false;      // `covered_by` is an indeterminate match
  std::string_view operation_id;
  std::string summary;                        // of a gated call: filled in and redacted, or empty
  std::shared_ptr<const LookupPlan> lookups;  // null unless `rule` has lookups
  ProtocolAttributes attributes;
  TestedParts tested;
  std::vector<BudgetMatch> budgets;  // empty for a denial

  // Returns the line of the rule that gates the call or of the entry that denies it, or 0.
  [[nodiscard]] int get_rule_line() const { return rule != nullptr ? rule->at.line : denial_line; }
  // Whether a rule gates the call, or a budget will if the call exceeds it.
  [[nodiscard]] bool may_need_approval() const {
    return kind == Kind::gate || std::ranges::any_of(budgets, [](const BudgetMatch& match) {
             return match.budget->has_approvers();
           });
  }
};

// "allow", "deny" or "gate".
std::string_view to_string(Verdict::Kind kind);

// An allowed call with an ASCII path and no condition to test allocates nothing.
[[nodiscard]] Verdict evaluate_call(const Api& api, const Call& call);

// Whether the body must be buffered, because the protocol or a condition reads it or the call may
// be gated. If this and BodyType::must_buffer() are false, evaluate the call without its body; it
// is then never gated.
[[nodiscard]] bool must_buffer(const Api& api, const Call& head);

// False only if every call of this MCP tool is denied, whatever its arguments and caller.
[[nodiscard]] bool may_call_tool(const Api& api, std::string_view tool);

}  // namespace holdpoint::policy
