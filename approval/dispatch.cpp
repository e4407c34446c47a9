#include <algorithm>
#include <array>
#include <utility>

#include "approval/events.hpp"
#include "approval/periods.hpp"

namespace holdpoint::approval {
namespace {

Transition build_failure_transition(std::string_view type, const Record& record,
                                    const TransitionContext& context) {
  return Transition{build_audit_event(type, record, context, [&](JsonWriter& out) {
    out.write_field("problem", record.failure_reason);
  })};
}

bool awaits_claim(const Record& record) {
  return (record.status == Status::approved || record.attempts.resending) &&
         record.attempts.owner.empty();
}

bool is_claim_current(const Record& record, int claim) {
  return !record.attempts.owner.empty() && record.attempts.claim_count == claim;
}

void schedule_retry(Attempts& attempts, Time now, Duration min_delay = {}) {
  const Duration backoff =
      periods::initial_retry_delay * (1U << std::min(attempts.retry_count, 16));
  attempts.next_attempt_at = now + std::max(std::min(backoff, periods::max_retry_delay), min_delay);
  attempts.owner.clear();
  ++attempts.retry_count;
}

// Attempts that fail for the same reason share one audit event.
Transition defer_attempt(Record& record, const std::string& failure_reason,
                         const TransitionContext& context, Duration min_delay = {}) {
  schedule_retry(record.attempts, context.now, min_delay);
  if (record.status == Status::sending) record.status = Status::approved;
  if (std::exchange(record.failure_reason, failure_reason) == failure_reason) return {};
  return build_failure_transition("deferred", record, context);
}

// Whether a later request with the same bytes can get another status.
bool is_transient_status(int status) {
  constexpr std::array client_errors{401, 403, 408, 409, 425, 429};
  return status >= 500 || std::ranges::contains(client_errors, status);
}

// Ends an unsent call as `status`. An unknown one keeps its status, and is not resent.
Transition abandon_send(Record& record, Status status, const std::string& reason,
                        const TransitionContext& context) {
  if (record.status != Status::unknown) mark_ended(record, status, context.now);
  stop_sending(record);
  record.failure_reason = reason;
  const auto type = to_string(record.status);
  return build_failure_transition(type, record, context);
}

}  // namespace

bool is_sendable(const Record& record, Time now) {
  const Attempts& attempts = record.attempts;
  return awaits_claim(record) && !attempts.needs_token && now < attempts.deadline &&
         (attempts.retry_count == 0 || now >= attempts.next_attempt_at);
}

TransitionResult apply_event(Record& record, const Void& event, const TransitionContext& context) {
  if (record.status != Status::pending && !awaits_claim(record))
    return std::unexpected(make_no_change_error());
  return abandon_send(record, Status::voided, event.reason, context);
}

TransitionResult apply_event(Record& record, const Defer& event, const TransitionContext& context) {
  if (!awaits_claim(record)) return std::unexpected(make_no_change_error());
  if (event.is_permanent)
    return abandon_send(record, Status::failed, event.failure_reason, context);
  // An identical call may have replaced the token meanwhile.
  record.attempts.needs_token = event.expired_token == record.payloads.token;
  return defer_attempt(record, event.failure_reason, context);
}

TransitionResult apply_event(Record& record, const Claim& event, const TransitionContext& context) {
  if (!is_sendable(record, context.now) ||
      record.attempts.claim_count != event.expected_claim_count) {
    return std::unexpected(make_no_change_error());
  }
  if (record.status == Status::approved) {
    record.status = Status::sending;
    record.replayable = true;  // so that a write during the send can invalidate it
  }
  Attempts& attempts = record.attempts;
  attempts.owner = event.owner;
  attempts.claimed_at = context.now;
  ++attempts.claim_count;
  return Transition{build_audit_event("sending", record, context, [&](JsonWriter& out) {
    out.write_field("attempt", attempts.claim_count);
  })};
}

TransitionResult apply_event(Record& record, const ResponseReceived& event,
                             const TransitionContext& context) {
  if (record.upstream_status != 0) return std::unexpected(make_no_change_error());
  const Attempts& attempts = record.attempts;
  const bool was_resent =
      attempts.unresolved_attempt != 0 && attempts.claim_count > attempts.unresolved_attempt;
  // An error in response to a resend says nothing about the attempt whose outcome is unknown.
  if (was_resent && event.status / 100 != 2 && !event.is_replay) {
    if (!is_claim_current(record, event.claim)) return std::unexpected(make_no_change_error());
    const auto reason = "the upstream answered " + std::to_string(event.status) + " to the resend";
    return is_transient_status(event.status)
               ? defer_attempt(record, reason, context, event.retry_after)
               : abandon_send(record, Status::unknown, reason, context);
  }
  if (event.status == 429 && event.may_retry && !event.is_replay &&
      is_claim_current(record, event.claim) &&
      context.now + std::max(event.retry_after, periods::max_retry_delay) < attempts.deadline) {
    return defer_attempt(record, "the upstream answered 429 (too many requests)", context,
                         event.retry_after);
  }
  // A response overrides an expired lease and a manual resolution.
  const bool is_replay_invalidated = record.status == Status::sending && !record.replayable;
  mark_ended(record, Status::sent, context.now);
  record.replayable = !is_replay_invalidated;
  stop_sending(record);
  record.upstream_status = event.status;
  record.payloads.has_response = event.failure_reason.empty();
  record.failure_reason = event.failure_reason;
  return Transition{build_audit_event("sent", record, context, [&](JsonWriter& out) {
    out.write_field("upstream_status", event.status);
    if (!event.failure_reason.empty()) out.write_field("problem", event.failure_reason);
  })};
}

TransitionResult apply_event(Record& record, const NotWritten& event,
                             const TransitionContext& context) {
  if (is_claim_current(record, event.claim)) {
    record.attempts.needs_token = event.expired_token == record.payloads.token;
    return defer_attempt(record, event.failure_reason, context);
  }
  const Attempts& attempts = record.attempts;
  if (record.status != Status::unknown || attempts.resending ||
      attempts.unresolved_attempt != event.claim || attempts.claim_count != event.claim) {
    return std::unexpected(make_no_change_error());
  }
  // After `unknown` was reported, a person may be making the call manually, so it is not retried.
  mark_ended(record, Status::failed, context.now);
  record.failure_reason = event.failure_reason;
  return build_failure_transition("failed", record, context);
}

TransitionResult apply_event(Record& record, const OutcomeUnknown& event,
                             const TransitionContext& context) {
  if (!is_claim_current(record, event.claim)) return std::unexpected(make_no_change_error());
  if (record.status == Status::unknown) return defer_attempt(record, event.failure_reason, context);

  mark_ended(record, Status::unknown, context.now);
  record.failure_reason = event.failure_reason;
  Attempts& attempts = record.attempts;
  attempts.unresolved_attempt = event.claim;
  attempts.deadline = attempts.claimed_at + periods::resend_window;
  attempts.resending =
      !record.requirements.idempotency_header.empty() && context.now < attempts.deadline;
  attempts.retry_count = 0;
  if (attempts.resending) {
    schedule_retry(attempts, context.now);
  } else {
    stop_sending(record);
  }
  return build_failure_transition("unknown", record, context);
}

TransitionResult apply_event(Record& record, const LedgerRestored& /*event*/,
                             const TransitionContext& context) {
  if (!predates_restore(record, context.restore_time)) {
    return std::unexpected(make_no_change_error());
  }
  record.restore_time = context.restore_time;
  record.was_restored = true;
  if (record.status == Status::pending) {
    return Transition{build_audit_event("restored", record, context)};
  }
  return abandon_send(record, Status::unknown,
                      "the ledger was restored from a backup, and the call may have been sent "
                      "after that backup was made",
                      context);
}

}  // namespace holdpoint::approval
