#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "gateway/approvals/index_keys.hpp"
#include "gateway/approvals/submission.hpp"

namespace holdpoint::approvals {

// A submitted call, hashed and encoded, ready to be parked or matched with an existing approval.
struct PreparedCall {
  approval::Record record;  // for an allowed call, only the caller, API, endpoint and keys
  bool is_gated = false;
  std::string named_approval_id;     // from Holdpoint-Approval
  std::string revision_key;          // finds the approval that requested this call as a revision
  SharedBytes request, view, token;  // null if the call has none
  std::optional<Time> not_after;
  bool is_held = false;  // the caller waits for outcomes after the first
  bool can_abandon = false;
  bool needs_lookups = false;  // its rule has lookups, which have not been read yet

  // Returns the keyed hash of the idempotency key, or an empty string.
  [[nodiscard]] std::string get_idempotency_key() const {
    const auto& keys = record.deduplication_keys.idempotency_keys;
    return keys.empty() ? std::string() : keys.front();
  }
};

// Hashes and encodes calls on the threads that submit them. Thread-safe.
class CallPreparer {
 public:
  [[nodiscard]] PreparedCall prepare_call(Submission&& submission,
                                          const IndexKeyBuilder& key_builder, Time now);

 private:
  void generate_id_and_secrets(approval::Record& record, Time now);

  std::atomic<std::int64_t> last_sequence_ = 0;
  std::atomic<std::uint32_t> next_serial_ = 0;
};

}  // namespace holdpoint::approvals
