#pragma once

#include <deque>
#include <memory>

#include "gateway/approvals/approval_repository.hpp"

namespace holdpoint::approvals {

// Records changes of keys and roles as audit events. The ledger stores the last recorded state, so
// a change that was made while no gateway ran is recorded too, and replicas record it only once.
class AccessAuditor {
 public:
  explicit AccessAuditor(ApprovalRepository& repository) : repository_(repository) {
    enqueue_current_directory();
  }

  void enqueue_current_directory();
  // Call at each tick, so that it retries after an outage.
  Task<> record_changes();

 private:
  Task<ServiceResult<void>> try_record_directory(const identity::Directory& directory);

  ApprovalRepository& repository_;
  std::deque<std::shared_ptr<const identity::Directory>> pending_directories_;
  bool is_recording_ = false;
};

}  // namespace holdpoint::approvals
