#include "approval/transition.hpp"

#include <algorithm>

#include "approval/periods.hpp"

namespace holdpoint::approval {

AuditEvent build_audit_event(std::string_view type, const Record& record,
                             const TransitionContext& context, const AuditDetail& write_detail) {
  AuditEvent event{.type = type};
  event.detail.reserve(320);
  JsonWriter out(event.detail);
  out.begin_object().write_field("api", record.api);
  if (!record.caller.tenant.empty()) out.write_field("tenant", record.caller.tenant);
  out.write_field("digest", record.digest).write_field("policy", context.policy_hash);
  if (write_detail) write_detail(out);
  out.end_object();
  return event;
}

void write_principal(JsonWriter& out, const Principal& principal) {
  out.write_field_or_null("who", principal.person).write_field("via", principal.via);
  if (!principal.actor.empty()) out.write_field("actor", principal.actor);
  if (!principal.chain.empty()) out.write_array_field("chain", principal.chain);
  if (principal.kind == Principal::Kind::person) out.write_array_field("roles", principal.roles);
}

void mark_approved(Record& record, Time now) {
  record.status = Status::approved;
  record.attempts.next_attempt_at = now;
  record.attempts.deadline = std::max(record.expires_at, now + periods::min_send_window);
}

void mark_ended(Record& record, Status status, Time now) {
  record.status = status;
  record.ended_at = now;
  record.delivered_at = {};
  record.replayable = status == Status::sent;
  record.delivery = {};
}

void stop_sending(Record& record) {
  record.attempts.owner.clear();
  record.attempts.resending = false;
  record.attempts.needs_token = false;
  record.payloads.token.clear();
}

}  // namespace holdpoint::approval
