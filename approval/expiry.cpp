#include <algorithm>

#include "approval/deduplication.hpp"
#include "approval/events.hpp"
#include "approval/periods.hpp"

namespace holdpoint::approval {
namespace {

Time get_removal_time(const Record& record, const Retention& retention) {
  return record.ended_at +
         std::max({retention.payloads, retention.views, periods::idempotency_key_window});
}

// A large view that nobody decided on documents no decision, and goes with the raw request.
Duration get_view_retention(const Record& record, const Retention& retention) {
  constexpr std::int64_t max_undecided_view_bytes = std::int64_t{64} << 10U;
  return record.decisions.empty() && record.payloads.view_bytes > max_undecided_view_bytes
             ? retention.payloads
             : retention.views;
}

bool has_raw_payloads(const Record& record) {
  return record.payloads.request_bytes != 0 || record.payloads.has_response;
}

TransitionResult apply_retention(Record& record, const TransitionContext& context) {
  const Duration age = context.now - record.ended_at;
  bool changed = false;
  if (record.replayable && context.now >= get_replay_deadline(record)) {
    record.replayable = false;
    changed = true;
  }
  if (!record.deduplication_keys.identity.empty() && age >= periods::idempotency_key_window) {
    record.deduplication_keys = {.content = record.deduplication_keys.content};
    changed = true;
  }
  std::vector<std::string_view> erased;
  if (has_raw_payloads(record) && age >= context.retention.payloads) {
    record.payloads.request_bytes = 0;
    record.payloads.has_response = false;
    erased.emplace_back("payloads");
  }
  if (record.payloads.view_bytes != 0 && age >= get_view_retention(record, context.retention)) {
    record.payloads.view_bytes = 0;
    record.summary.clear();
    record.lookups = {};
    record.current_lookups.clear();
    record.proposed_when.clear();
    record.change_request = {};
    record.reason.clear();
    erased.emplace_back("view");
  }
  if (erased.empty())
    return changed ? TransitionResult(Transition{}) : std::unexpected(make_no_change_error());
  return Transition{build_audit_event(
      "erased", record, context, [&](JsonWriter& out) { out.write_array_field("what", erased); })};
}

}  // namespace

TransitionResult apply_event(Record& record, const TimerExpired& /*event*/,
                             const TransitionContext& context) {
  if (is_terminal(record)) return apply_retention(record, context);
  if (record.status == Status::pending) {
    if (context.now < record.expires_at) return std::unexpected(make_no_change_error());
    mark_ended(record, Status::expired, context.now);
    stop_sending(record);
    return Transition{build_audit_event("expired", record, context)};
  }
  if (!record.attempts.owner.empty() || context.now < record.attempts.deadline) {
    return std::unexpected(make_no_change_error());
  }
  const Defer out_of_time{.failure_reason = record.failure_reason.empty()
                                                ? "the time to send it ran out"
                                                : record.failure_reason,
                          .is_permanent = true};
  return apply_event(record, out_of_time, context);
}

Time get_next_due_time(const Record& record, const Retention& retention) {
  const Attempts& attempts = record.attempts;
  if (record.status == Status::pending) return record.expires_at;
  if (attempts.needs_token) return attempts.deadline;
  // A claim leaves the due time unchanged, so every maintenance scan checks a long send's lease.
  if (!is_terminal(record)) {
    const Duration wait = attempts.retry_count == 0 ? periods::failover_delay : Duration::zero();
    return std::min(attempts.next_attempt_at + wait, attempts.deadline);
  }
  Time due = get_removal_time(record, retention);
  if (record.replayable) due = std::min(due, get_replay_deadline(record));
  if (!record.deduplication_keys.identity.empty())
    due = std::min(due, record.ended_at + periods::idempotency_key_window);
  if (has_raw_payloads(record)) due = std::min(due, record.ended_at + retention.payloads);
  if (record.payloads.view_bytes != 0)
    due = std::min(due, record.ended_at + get_view_retention(record, retention));
  return due;
}

bool is_past_retention(const Record& record, const TransitionContext& context) {
  return is_terminal(record) && context.now >= get_removal_time(record, context.retention);
}

}  // namespace holdpoint::approval
