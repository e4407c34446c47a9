#pragma once

#include <cstdint>

#include "approval/record.hpp"

// Decides whether a call duplicates an existing approval or needs a new one.
namespace holdpoint::approval {

// Beyond this, the oldest key of a joined call is dropped. The first call's key is always kept.
inline constexpr std::size_t max_idempotency_keys = 64;

// Record::joined_count stops here, which bounds the writes that repeated calls cause.
inline constexpr int max_joined_count = 98;

// The approvals found by a call's headers and deduplication keys. Null where none was found.
struct MatchCandidates {
  bool names_approval = false;  // the call has Holdpoint-Approval
  const Record* named = nullptr;
  const Record* same_key = nullptr;
  const Record* same_identity = nullptr;
};

struct DuplicateMatch {
  enum class Kind : std::uint8_t {
    create_new,     // the new approval repeats `record`, if that is set
    join_existing,  // the call waits for the outcome of `record`
    wait,           // the outcome of `record` is being written to another call: match again
    mismatch,
    key_reused,
  };
  Kind kind = Kind::create_new;
  const Record* record = nullptr;
};

DuplicateMatch match_duplicate(const DeduplicationKeys& call, const MatchCandidates& candidates,
                               Time now);

// Returns when identical calls stop getting the outcome of a terminal `record`.
Time get_replay_deadline(const Record& record);

// A call that has created or joined an approval.
struct Recipient {
  std::string reservation_id;   // unique to this call
  std::string idempotency_key;  // the keyed hash, or empty
  bool is_named = false;        // it has the approval's id or its Holdpoint-Call
};

enum class DeliveryAction : std::uint8_t {
  deliver,             // give it the outcome
  refuse_duplicate,    // another call has the response
  reserve,             // commit ReserveDelivery, then select again
  wait,                // for another call's reservation to end, then select again
  expire_reservation,  // commit ExpireReservation, then select again
};

// Selects the next step for `recipient` of a terminal `record`. The response of one send goes to
// one call only, so that the successes reported never exceed the sends.
DeliveryAction select_delivery_action(const Record& record, const Recipient& recipient, Time now);

}  // namespace holdpoint::approval
