#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>

#include "gateway/approvals/approval_repository.hpp"

namespace holdpoint::approvals {

// Limits the bytes that one agent adds to the ledger without anybody's approval. Each agent has a
// leaky bucket in this process, which drains Settings::max_parked_bytes_per_agent in 24 hours.
class StorageQuota {
 public:
  explicit StorageQuota(const ApprovalRepository& repository) : repository_(repository) {}

  // Charges the new `record` to its agent, or fails with storage_quota_exceeded.
  ServiceResult<void> charge_call(const approval::Record& record);
  // For a call that was charged and then not committed.
  void refund_call(const std::string& approval_id);
  // Refunds a call once it is approved. A call that ends otherwise stays charged.
  void handle_approval_change(const approval::Record& record);
  void remove_expired_entries();

 private:
  struct Bucket {
    double used_bytes = 0;
    Instant drained_at;
  };
  struct Charge {
    std::string agent;
    std::int64_t bytes = 0;
    Time expires_at;
  };

  void drain_bucket(Bucket& bucket) const;

  const ApprovalRepository& repository_;
  std::unordered_map<std::string, Bucket> buckets_;  // by agent
  std::map<std::string, Charge> pending_charges_;    // by approval id
  Instant next_cleanup_at_;
};

}  // namespace holdpoint::approvals
