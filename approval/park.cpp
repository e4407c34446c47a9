#include "approval/park.hpp"

#include <algorithm>

#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/serialization.hpp"

namespace holdpoint::approval {
namespace {

void set_expiry(Record& record, std::optional<Time> not_after, Time now) {
  record.created_at = now;
  record.expires_at = std::min(now + record.requirements.timeout, not_after.value_or(Time::max()));
}

void write_call(JsonWriter& out, const Record& record) {
  write_principal(out, record.caller);
  out.write_field("method", record.method)
      .write_field("path", record.path)
      .write_field("rule", record.requirements.rule);
  out.write_array_field("approvers", record.requirements.approvers)
      .write_field("quorum", record.requirements.quorum);
  if (!record.run.empty()) out.write_field("run", record.run);
  if (!record.tool.empty()) out.write_field("tool", record.tool);
  if (!record.reason.empty()) out.write_field("reason", record.reason);
  if (!record.repeats.empty()) out.write_field("repeats", record.repeats);
  if (!record.revises.empty()) out.write_field("revises", record.revises);
  if (!record.decides.empty()) out.write_array_field("decides", record.decides);
  write_budget_uses(out, record.budgets);
}

}  // namespace

std::string compute_digest(const Record& record, std::string_view encoded_request) {
  return to_hex(compute_sha256(
      {serialize(record.salt, record.api, record.requirements.base_url), encoded_request}));
}

Transition park_call(Record& record, std::optional<Time> not_after,
                     const TransitionContext& context) {
  set_expiry(record, not_after, context.now);
  return {build_audit_event("parked", record, context,
                            [&](JsonWriter& out) { write_call(out, record); })};
}

Transition park_under_permission(StandingPermission& standing, Record& record,
                                 std::optional<Time> not_after, const TransitionContext& context) {
  set_expiry(record, not_after, context.now);
  --standing.uses_left;
  record.standing_from = standing.approval_id;
  record.decisions.push_back(
      {.person = standing.granter.person, .via = "standing", .at = context.now});
  mark_approved(record, context.now);
  return {build_audit_event("standing_used", record, context, [&](JsonWriter& out) {
    write_call(out, record);
    out.write_field("standing_id", standing.id).write_field("standing_from", standing.approval_id);
    out.write_field("granted_by", standing.granter.person)
        .write_field("uses_left", standing.uses_left);
  })};
}

}  // namespace holdpoint::approval
