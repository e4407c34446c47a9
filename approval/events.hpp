#pragma once

#include <optional>
#include <string>

#include "approval/decision_request.hpp"
#include "approval/errors.hpp"
#include "approval/transition.hpp"
#include "policy/base/error.hpp"

// The events of the approval state machine. Each apply_event() moves `record` to its next state, or
// returns an error and leaves it unchanged.
namespace holdpoint::approval {

using TransitionResult = std::expected<Transition, HttpError>;

// The error for a late or duplicate event, which has no effect.
inline HttpError make_no_change_error() { return {409, "no_change", {}}; }

// Requests from principals (decision.cpp).

struct Decide {
  Principal by;
  DecisionRequest request;
};
// A Decide failed with `code`. Only the first few of each principal are audited.
struct DecisionRefused {
  Decide decision;
  std::string_view code;
};
struct Withdraw {
  Principal by;
};
struct Resolve {
  Principal by;
  Resolution resolution;
};

TransitionResult apply_event(Record& record, const Decide& event, const TransitionContext& context);
TransitionResult apply_event(Record& record, const DecisionRefused& event,
                             const TransitionContext& context);
TransitionResult apply_event(Record& record, const Withdraw& event,
                             const TransitionContext& context);
TransitionResult apply_event(Record& record, const Resolve& event,
                             const TransitionContext& context);

// Sending (dispatch.cpp). `claim` is Attempts::claim_count after the sender's own Claim.

// The approval is no longer valid. This also stops the resending of an unknown outcome.
struct Void {
  std::string reason;
};
// The request could not be prepared, so no claim was made.
struct Defer {
  std::string failure_reason;
  bool is_permanent = false;
  std::optional<std::string> expired_token;  // the Payloads::token that expired
};
// Must be committed before the first byte is written.
struct Claim {
  std::string owner;
  int expected_claim_count = 0;  // at revalidation: each resend must be revalidated
};
struct ResponseReceived {
  int claim = 0;
  int status = 0;
  // Why the response is not stored in the same commit; empty if it is.
  std::string failure_reason;
  bool is_replay = false;  // the upstream marked it as the stored result of an earlier request
  bool may_retry = false;  // sending again after a 429 is safe
  Duration retry_after{};  // from the Retry-After header
};
// The attempt certainly had no effect.
struct NotWritten {
  int claim = 0;
  std::string failure_reason;
  std::optional<std::string> expired_token;  // as in Defer
};
struct OutcomeUnknown {
  int claim = 0;
  std::string failure_reason;
};

// Whether a Claim would be granted now.
bool is_sendable(const Record& record, Time now);

TransitionResult apply_event(Record& record, const Void& event, const TransitionContext& context);
TransitionResult apply_event(Record& record, const Defer& event, const TransitionContext& context);
TransitionResult apply_event(Record& record, const Claim& event, const TransitionContext& context);
TransitionResult apply_event(Record& record, const ResponseReceived& event,
                             const TransitionContext& context);
TransitionResult apply_event(Record& record, const NotWritten& event,
                             const TransitionContext& context);
TransitionResult apply_event(Record& record, const OutcomeUnknown& event,
                             const TransitionContext& context);

// The ledger was restored from a backup, so the later transitions of this record may be lost. A
// pending record is flagged. An approved one may have been sent, so its outcome becomes unknown.
struct LedgerRestored {};

// Whether LedgerRestored must be applied before any other event.
inline bool predates_restore(const Record& record, Time restore_time) {
  return record.restore_time < restore_time && !is_terminal(record);
}

TransitionResult apply_event(Record& record, const LedgerRestored& event,
                             const TransitionContext& context);

// Timers (expiry.cpp).

// Applies whatever is due: expiry, the send deadline or erasure.
struct TimerExpired {};

TransitionResult apply_event(Record& record, const TimerExpired& event,
                             const TransitionContext& context);

// Returns when `record` next needs a TimerExpired event, a send or removal.
Time get_next_due_time(const Record& record, const Retention& retention);
// Whether `record` must be removed. Its audit events remain.
bool is_past_retention(const Record& record, const TransitionContext& context);

// Deduplication and delivery (deduplication.cpp).

// A repeated call joins this approval.
struct Join {
  std::string new_key;  // an idempotency key to bind to this approval, or empty
  std::string token;    // as in Payloads
  bool is_counted = false;
  std::string waiter_replica;  // the new Record::newest_waiter_replica, or empty
};
// A client cancelled its call before it had the approval's id. Once all calls are cancelled, an
// unsent approval is withdrawn.
struct CallAbandoned {};
// A call is about to be given the outcome.
struct ReserveDelivery {
  std::string reservation_id, idempotency_key;
};
// That call's connection did not take the outcome.
struct ReleaseDelivery {
  std::string reservation_id;
};
// The reservation was neither confirmed nor released in time, so it counts as delivered.
struct ExpireReservation {
  std::string reservation_id;
};
// A caller has received the outcome for `status`.
struct ResultDelivered {
  Status status = Status::sent;
};
// A later PUT, PATCH or DELETE went to the same path.
struct InvalidateReplay {
  Time written_at;
};

TransitionResult apply_event(Record& record, const Join& event, const TransitionContext& context);
TransitionResult apply_event(Record& record, const CallAbandoned& event,
                             const TransitionContext& context);
TransitionResult apply_event(Record& record, const ReserveDelivery& event,
                             const TransitionContext& context);
TransitionResult apply_event(Record& record, const ReleaseDelivery& event,
                             const TransitionContext& context);
TransitionResult apply_event(Record& record, const ExpireReservation& event,
                             const TransitionContext& context);
TransitionResult apply_event(Record& record, const ResultDelivered& event,
                             const TransitionContext& context);
TransitionResult apply_event(Record& record, const InvalidateReplay& event,
                             const TransitionContext& context);

}  // namespace holdpoint::approval
