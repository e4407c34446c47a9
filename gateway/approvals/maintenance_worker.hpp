#pragma once

#include <optional>
#include <span>

#include "gateway/approvals/dispatcher.hpp"
#include "gateway/approvals/standing_permissions.hpp"

namespace holdpoint::approvals {

// Runs the background scans. The due scan expires, sends, erases and removes approvals, whichever
// replica wrote them, and is also the recovery after a crash. The rebuild scan refills the filter
// and, after a policy change, revalidates stale approvals.
class MaintenanceWorker {
 public:
  MaintenanceWorker(ApprovalRepository& repository, ReplicaRegistry& replicas,
                    Revalidator& revalidator, ActiveApprovalFilter& filter, Dispatcher& dispatcher,
                    StandingPermissionService& permissions)
      : repository_(repository),
        replicas_(replicas),
        revalidator_(revalidator),
        filter_(filter),
        dispatcher_(dispatcher),
        permissions_(permissions) {}

  void start_due_scans();
  void handle_approval_change(const ApprovalPtr& approval);
  void handle_cluster_change(const ClusterView& view);
  // Schedules the revalidation of approvals. Until it ends, allowed calls in `ungated_scopes` are
  // matched against the ledger.
  void handle_policy_change(std::span<const GatedScope> ungated_scopes);
  // Schedules a scan for approvals and standing permissions of revoked principals.
  void handle_changed_directory() { needs_revocation_scan_ = true; }

 private:
  Task<> process_due_approvals(Time due_by);
  Task<> process_due_approval(ApprovalPtr approval);
  Task<> apply_revocations_and_restore();

  // Adds `record` to the filter, and returns whether it is stale.
  bool add_to_filter(const approval::Record& record);
  void start_rebuild_if_due();
  Task<> rebuild_filter();
  // Returns the number of rows read, or nothing if the ledger is unavailable.
  Task<std::optional<std::int64_t>> add_scanned_approvals(Scan scan, bool revalidate);

  ApprovalRepository& repository_;
  ReplicaRegistry& replicas_;
  Revalidator& revalidator_;
  ActiveApprovalFilter& filter_;
  Dispatcher& dispatcher_;
  StandingPermissionService& permissions_;

  std::optional<ClusterView> last_view_;
  bool is_scanning_due_ = false, is_rebuilding_ = false, needs_revalidation_ = false;
  bool needs_revocation_scan_ = true;  // keys may have been removed while the gateway was stopped
  Time scanned_restore_time_;
  NameSet apis_with_stale_approvals_;  // seen since the current rebuild began
  Instant next_due_scan_at_, next_permission_scan_at_, next_rebuild_at_;
};

}  // namespace holdpoint::approvals
