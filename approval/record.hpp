#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "approval/budget.hpp"
#include "approval/lookup_result.hpp"
#include "approval/principal.hpp"
#include "approval/requirements.hpp"
#include "policy/base/time.hpp"

namespace holdpoint::approval {

// The numbers are part of the stored format.
enum class Status : std::uint8_t {
  pending,
  approved,
  sending,
  sent,
  unknown,
  failed,
  rejected,
  expired,
  withdrawn,
  voided,
};

std::string_view to_string(Status status);
std::optional<Status> parse_status(std::string_view name);

constexpr bool is_open(Status status) { return status <= Status::sending; }

struct Decision {
  enum class Kind : std::uint8_t { approve, reject, resolve_sent, resolve_failed, request_changes };

  Kind kind = Kind::approve;
  std::string person;
  std::string via;    // as in Principal, or "standing"
  std::string actor;  // the relaying agent or the frontend, if any
  std::string comment;
  Time at;
  bool operator==(const Decision&) const = default;
};

std::string_view to_string(Decision::Kind kind);

// The keyed hashes by which a repeated call finds its approval.
struct DeduplicationKeys {
  std::string content;  // caller, API and the canonical call
  // What identical calls share: `content` or, given a Holdpoint-Call, that id at this endpoint.
  std::string identity;
  bool by_call_id = false;
  std::vector<std::string> idempotency_keys;  // of the first call and of those that joined it
  std::vector<std::string> revision_keys;     // of the expected revision, until it is parked
  bool operator==(const DeduplicationKeys&) const = default;
};

// Which call gets the outcome. A call reserves it, writes it to its connection, and then confirms
// or releases the reservation.
struct Delivery {
  std::string recipient_key;   // the keyed hash of that call's idempotency key, or empty
  std::string reservation_id;  // empty unless a reservation is unconfirmed
  Time reserved_at;
  bool operator==(const Delivery&) const = default;
};

// The number of refused decisions of one principal that were audited.
struct RefusalCount {
  std::string person, actor;
  int count = 0;
  bool operator==(const RefusalCount&) const = default;
};

// The state of the send attempts.
struct Attempts {
  int claim_count = 0;         // also identifies the latest claim
  int unresolved_attempt = 0;  // the claim whose outcome is unknown, or 0
  int retry_count = 0;         // attempts without a final result
  std::string owner;           // the replica with the active claim, or empty
  Time claimed_at;
  Time next_attempt_at, deadline;
  bool resending = false;    // `unknown`, and resent under its idempotency key
  bool needs_token = false;  // waits for an identical call with a new user token
  bool operator==(const Attempts&) const = default;
};

// The changes with which an approver rejected a call.
struct ChangeRequest {
  std::string changes;  // a JSON object of field paths and values; empty if none, or erased
  Principal approver;
  bool operator==(const ChangeRequest&) const = default;
};

// The blobs that are stored with the record.
struct Payloads {
  std::int64_t request_bytes = 0, view_bytes = 0;  // 0 once erased
  bool has_response = false;
  std::string token;  // a keyed hash of the forwarded token, or empty
  bool operator==(const Payloads&) const = default;
};

// One approval. A Time equal to the epoch is unset.
struct Record {
  std::string id;
  Status status = Status::pending;
  Principal caller;
  std::string api, method, path, operation_id;
  std::string summary;                        // has no looked-up value
  Lookups lookups;                            // as read at parking
  std::vector<LookupResult> current_lookups;  // a later reading, such as the one that voided it
  std::string run, tool, reason;              // supplied by the agent
  std::string traceparent;  // the span of the call that was parked; empty unless sampled
  ApprovalRequirements requirements;
  std::string api_hash;  // of the API when the call was parked
  std::string salt, digest, grant;
  std::string standing_scope;        // key of its standing permission; empty without `standing`
  std::string standing_from;         // the approval whose standing permission approved this one
  std::string repeats;               // the earlier approval of an identical call
  std::vector<std::string> decides;  // A2A: the approvals that this message decides
  std::string revises, revised_by;   // the approvals before and after a change request
  // Keyed hashes. A revision and a standing permission require equal headers, and the latter also
  // an equal query. `query_hash` and `proposed_when` are empty without `standing`.
  std::string header_hash, query_hash;
  std::string proposed_when;  // the default conditions of a standing permission, as JSON
  ChangeRequest change_request;
  std::vector<Decision> decisions;
  int upstream_status = 0;
  std::string failure_reason;  // why it is unsent, its outcome is unknown, or it has no response
  Time created_at, expires_at, ended_at, delivered_at;
  std::int64_t sequence = 0;  // orders records by age, also within a millisecond

  DeduplicationKeys deduplication_keys;
  int joined_count = 0;     // identical calls that joined before the send, up to max_joined_count
  int abandoned_count = 0;  // calls whose client cancelled them before it had the id
  std::string newest_waiter_replica;  // where the latest held call arrived
  Delivery delivery;
  std::vector<RefusalCount> refusal_counts;
  bool replayable = false;  // sent, and identical calls can still get the response
  Attempts attempts;
  Payloads payloads;
  std::int64_t visible_version = 0;  // the last row version with an audit event
  Time restore_time;               // the latest restore of the ledger that this record accounts for
  bool was_restored = false;       // it was not terminal in a backup that was later restored
  std::vector<BudgetUse> budgets;  // those that covered the call, as of parking
  bool has_exceeded_budget = false;  // a budget refused the send

  bool operator==(const Record&) const = default;
};

// Whether `record` is neither open nor being resent.
inline bool is_terminal(const Record& record) {
  return !is_open(record.status) && !record.attempts.resending;
}

}  // namespace holdpoint::approval
