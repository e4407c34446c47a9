#pragma once

#include <cstdint>
#include <map>

#include "gateway/approvals/approval_repository.hpp"

namespace holdpoint::approvals {

// Stops replaying a stored response once a later PUT, PATCH or DELETE goes to its path.
class ReplayInvalidator {
 public:
  explicit ReplayInvalidator(ApprovalRepository& repository) : repository_(repository) {}

  // `resource_hash` is from IndexKeyBuilder::hash_resource_path(). If the ledger is unavailable,
  // the invalidation is kept in memory for retry_failed_invalidations().
  Task<> invalidate_replays(std::int64_t resource_hash, Time written_at);
  void retry_failed_invalidations();

 private:
  Task<bool> try_invalidate_replays(std::int64_t resource_hash, Time written_at);

  ApprovalRepository& repository_;
  std::map<std::int64_t, Time> failed_invalidations_;  // the latest write, by resource hash
};

}  // namespace holdpoint::approvals
