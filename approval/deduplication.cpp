#include "approval/deduplication.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "approval/events.hpp"
#include "approval/periods.hpp"

namespace holdpoint::approval {
namespace {

bool is_delivered(const Record& record) { return record.delivered_at != Time{}; }

// How long identical calls still get the outcome after it was delivered.
Duration get_replay_window(const Record& record) {
  if (record.status == Status::unknown) return periods::identical_call_window;
  if (record.status == Status::rejected) return periods::rejection_window;
  const int status = record.upstream_status;
  const bool is_retried_by_sdks = status == 408 || status == 409 || status == 429 || status >= 500;
  return is_retried_by_sdks ? periods::retryable_error_window : Duration::zero();
}

bool is_reserved(const Record& record) { return !record.delivery.reservation_id.empty(); }

// The absolute value keeps a clock step from prolonging the wait.
bool is_delivery_in_progress(const Record& record, Time now) {
  return is_reserved(record) &&
         std::chrono::abs(now - record.delivery.reserved_at) < periods::delivery_timeout;
}

// Whether the outcome reports an effect, and so belongs to one call.
bool has_single_recipient(const Record& record) {
  return record.status == Status::sent && get_replay_window(record) == Duration::zero();
}

// The first call's request is the one that is sent.
std::string get_first_key(const DeduplicationKeys& keys) {
  return keys.idempotency_keys.empty() ? "" : keys.idempotency_keys.front();
}

// Whether an idempotency key or Holdpoint-Call still refers to `record`. A 429 had no effect, so it
// releases them once it is delivered.
bool is_key_active(const Record& record, Time now) {
  if (!is_terminal(record)) return true;
  return now < record.ended_at + periods::idempotency_key_window &&
         !(record.upstream_status == 429 && is_delivered(record));
}

// A call with requested changes was never sent, so a different call may reuse its idempotency key
// or Holdpoint-Call.
bool releases_keys_to(const DeduplicationKeys& call, const Record& record) {
  return !record.change_request.changes.empty() &&
         call.content != record.deduplication_keys.content;
}

DuplicateMatch join_if_identical(const DeduplicationKeys& call, const Record* record,
                                 DuplicateMatch::Kind otherwise) {
  const bool is_identical = record != nullptr && record->deduplication_keys.content == call.content;
  return is_identical ? DuplicateMatch{DuplicateMatch::Kind::join_existing, record}
                      : DuplicateMatch{otherwise};
}

// Returns nothing if the call's key has joined `record`, but was neither sent nor given the
// response. Such a key is free for a new approval.
std::optional<DuplicateMatch> match_idempotency_key(const DeduplicationKeys& call,
                                                    const Record& record, Time now) {
  const std::string key = get_first_key(call);
  const auto& keys = record.deduplication_keys;
  if (has_single_recipient(record) && call.content == keys.content && key != get_first_key(keys) &&
      key != record.delivery.recipient_key) {
    if (is_delivered(record)) return std::nullopt;
    if (is_delivery_in_progress(record, now)) return {{DuplicateMatch::Kind::wait, &record}};
  }
  return join_if_identical(call, &record, DuplicateMatch::Kind::key_reused);
}

DuplicateMatch::Kind match_identical_call(const Record& record, Time now) {
  using enum DuplicateMatch::Kind;
  if (!is_terminal(record)) return join_existing;
  if ((record.status == Status::sent && !record.replayable) || now >= get_replay_deadline(record)) {
    return create_new;
  }
  if (get_replay_window(record) > Duration::zero()) return join_existing;
  if (is_delivered(record)) return create_new;
  return is_delivery_in_progress(record, now) ? wait : join_existing;
}

}  // namespace

Time get_replay_deadline(const Record& record) {
  if (!is_delivered(record) || record.status == Status::unknown) {
    return record.ended_at + periods::identical_call_window;
  }
  return record.delivered_at + get_replay_window(record);
}

DuplicateMatch match_duplicate(const DeduplicationKeys& call, const MatchCandidates& candidates,
                               Time now) {
  using enum DuplicateMatch::Kind;
  if (candidates.names_approval) return join_if_identical(call, candidates.named, mismatch);
  const Record* const record = candidates.same_identity;
  if (const Record* const same_key = candidates.same_key;
      same_key != nullptr && !releases_keys_to(call, *same_key)) {
    if (is_key_active(*same_key, now)) {
      if (const auto match = match_idempotency_key(call, *same_key, now)) return *match;
    } else if (record != nullptr && record->id == same_key->id) {
      return {create_new, record};
    }
  }
  if (record == nullptr || (call.by_call_id && releases_keys_to(call, *record)))
    return {create_new};
  if (!call.by_call_id) return {match_identical_call(*record, now), record};
  return is_key_active(*record, now) ? join_if_identical(call, record, key_reused)
                                     : DuplicateMatch{create_new};
}

DeliveryAction select_delivery_action(const Record& record, const Recipient& recipient, Time now) {
  using enum DeliveryAction;
  if (get_replay_window(record) > Duration::zero()) return deliver;
  if (is_reserved(record)) {
    if (record.delivery.reservation_id == recipient.reservation_id) return deliver;
    if (!has_single_recipient(record)) return deliver;
    // After the timeout its process may have died, before or after it wrote the response.
    return is_delivery_in_progress(record, now) ? wait : expire_reservation;
  }
  if (!is_delivered(record)) return reserve;
  const bool has_recipient_key = !recipient.idempotency_key.empty() &&
                                 recipient.idempotency_key == record.delivery.recipient_key;
  return !has_single_recipient(record) || recipient.is_named || has_recipient_key
             ? deliver
             : refuse_duplicate;
}

TransitionResult apply_event(Record& record, const Join& event, const TransitionContext& context) {
  bool is_changed = false;
  auto& keys = record.deduplication_keys.idempotency_keys;
  if (!event.new_key.empty() && !record.deduplication_keys.identity.empty() &&
      !std::ranges::contains(keys, event.new_key)) {
    if (keys.size() == max_idempotency_keys) {
      keys.erase(keys.begin() + (keys[1] == record.delivery.recipient_key ? 2 : 1));
    }
    keys.push_back(event.new_key);
    is_changed = true;
  }
  if (event.is_counted && is_open(record.status) && record.joined_count < max_joined_count) {
    ++record.joined_count;
    is_changed = true;
  }
  if (!is_terminal(record) && !event.waiter_replica.empty() &&
      event.waiter_replica != record.newest_waiter_replica) {
    record.newest_waiter_replica = event.waiter_replica;
    is_changed = true;
  }
  if (!is_terminal(record) && !event.token.empty() && event.token != record.payloads.token) {
    record.payloads.token = event.token;
    if (std::exchange(record.attempts.needs_token, false)) {
      record.attempts.retry_count = 0;
      record.attempts.next_attempt_at = context.now;
      record.failure_reason.clear();
    }
    is_changed = true;
  }
  if (!is_changed) return std::unexpected(make_no_change_error());
  return Transition{};
}

TransitionResult apply_event(Record& record, const CallAbandoned& /*event*/,
                             const TransitionContext& context) {
  if (record.status > Status::approved || record.joined_count == max_joined_count) {
    return std::unexpected(make_no_change_error());
  }
  if (record.abandoned_count < record.joined_count) {
    ++record.abandoned_count;
    return Transition{};
  }
  auto transition = apply_event(record, Withdraw{record.caller}, context);
  // No client waits for this outcome, so the next identical call is a new approval.
  if (transition) record.delivered_at = context.now;
  return transition;
}

TransitionResult apply_event(Record& record, const ReserveDelivery& event,
                             const TransitionContext& context) {
  if (!is_terminal(record) || is_delivered(record) || is_reserved(record) ||
      get_replay_window(record) > Duration::zero()) {
    return std::unexpected(make_no_change_error());
  }
  record.delivery = {event.idempotency_key, event.reservation_id, context.now};
  return Transition{};
}

TransitionResult apply_event(Record& record, const ReleaseDelivery& event,
                             const TransitionContext& /*context*/) {
  if (record.delivery.reservation_id != event.reservation_id) {
    return std::unexpected(make_no_change_error());
  }
  record.delivery = {};
  return Transition{};
}

TransitionResult apply_event(Record& record, const ExpireReservation& event,
                             const TransitionContext& context) {
  if (record.delivery.reservation_id != event.reservation_id) {
    return std::unexpected(make_no_change_error());
  }
  return apply_event(record, ResultDelivered{record.status}, context);
}

TransitionResult apply_event(Record& record, const ResultDelivered& event,
                             const TransitionContext& context) {
  if (!is_terminal(record) || record.status != event.status || is_delivered(record)) {
    return std::unexpected(make_no_change_error());
  }
  record.delivered_at = context.now;
  // Without a reservation the outcome was fetched by id, on behalf of the call that was sent.
  record.delivery = {is_reserved(record) ? record.delivery.recipient_key
                                         : get_first_key(record.deduplication_keys)};
  if (get_replay_window(record) == Duration::zero()) record.replayable = false;
  return Transition{};
}

TransitionResult apply_event(Record& record, const InvalidateReplay& event,
                             const TransitionContext& /*context*/) {
  if (!record.replayable || record.attempts.claimed_at > event.written_at)
    return std::unexpected(make_no_change_error());
  record.replayable = false;
  return Transition{};
}

}  // namespace holdpoint::approval
