#include "gateway/approvals/maintenance_worker.hpp"

#include <algorithm>
#include <utility>

namespace holdpoint::approvals {
namespace {

constexpr Duration due_scan_interval = std::chrono::milliseconds(190);
constexpr std::size_t due_page_size = 128;
constexpr Duration permission_scan_interval = std::chrono::minutes(1);

// The interval grows with the rows scanned, which bounds the share of time spent on rebuilds.
constexpr Duration min_rebuild_interval = std::chrono::minutes(1);
constexpr Duration rebuild_interval_per_row = std::chrono::milliseconds(5);
constexpr std::size_t replayable_page_size = 200;
// Revalidation reads and evaluates each request body.
constexpr std::size_t revalidation_page_size = 32;
constexpr std::int64_t max_concurrent_revalidation_bytes = std::int64_t{16} << 20U;

Mutator make_timer_mutator(std::optional<Time> indexed_due_time) {
  return [indexed_due_time](const approval::Record& record,
                            const approval::TransitionContext& context) -> ServiceResult<Mutation> {
    // If the retention period was extended, only the due time changes.
    if (is_terminal(record) && indexed_due_time <= context.now &&
        approval::get_next_due_time(record, context.retention) > context.now) {
      return Mutation(record);
    }
    return build_mutation(record, approval::TimerExpired{}, context);
  };
}

}  // namespace

void MaintenanceWorker::start_due_scans() {
  const Instant now = repository_.get_steady_time();
  if (last_view_ && !is_scanning_due_ && now >= next_due_scan_at_) {
    next_due_scan_at_ = now + due_scan_interval;
    repository_.spawn_task(process_due_approvals(repository_.get_time()));
  }
  if (now >= next_permission_scan_at_) {
    next_permission_scan_at_ = now + permission_scan_interval;
    repository_.spawn_task(permissions_.expire_permissions(repository_.get_time()));
  }
  const bool has_new_restore = repository_.get_restore_time() > scanned_restore_time_;
  if ((has_new_restore || (needs_revocation_scan_ && repository_.get_settings().directory)) &&
      repository_.is_available()) {
    repository_.spawn_task(apply_revocations_and_restore());
  }
  start_rebuild_if_due();
}

Task<> MaintenanceWorker::apply_revocations_and_restore() {
  if (std::exchange(needs_revocation_scan_, false)) replicas_.record_directory_load();
  scanned_restore_time_ = repository_.get_restore_time();
  co_await permissions_.expire_permissions(repository_.get_time() + std::chrono::years(100));
  for (Scan scan = repository_.scan_active(due_page_size); scan.has_more();) {
    const auto approvals = co_await scan.read_approvals();
    if (!approvals) {
      scanned_restore_time_ = {};
      co_return handle_changed_directory();
    }
    std::vector<Task<>> tasks;
    for (const auto& approval : *approvals) {
      if (!revalidator_.find_revocation(approval->record).empty()) {
        tasks.push_back(revalidator_.void_if_invalid(approval));
      } else if (approval::predates_restore(approval->record, repository_.get_restore_time())) {
        tasks.push_back(
            repository_.update_until_committed(approval, make_mutator(approval::LedgerRestored{})));
      }
    }
    co_await when_all(std::move(tasks));
  }
}

Task<> MaintenanceWorker::process_due_approvals(Time due_by) {
  is_scanning_due_ = true;
  for (Scan scan = repository_.scan({.due_by = due_by, .limit = due_page_size}); scan.has_more();) {
    const auto approvals = co_await scan.read_approvals();
    if (!approvals) break;
    std::vector<Task<>> tasks;
    for (const auto& approval : *approvals) tasks.push_back(process_due_approval(approval));
    co_await when_all(std::move(tasks));
  }
  is_scanning_due_ = false;
}

Task<> MaintenanceWorker::process_due_approval(ApprovalPtr approval) {
  const approval::Record& record = approval->record;
  const approval::TransitionContext context = repository_.build_context();
  const std::string& owner = record.attempts.owner;
  if (dispatcher_.has_claimed(record.id)) co_return;
  if (approval::predates_restore(record, context.restore_time)) {
    std::ignore = co_await repository_.apply_event(approval, approval::LedgerRestored{});
  } else if (approval::is_sendable(record, context.now)) {
    dispatcher_.try_dispatch(approval);
  } else if (approval::is_past_retention(record, context)) {
    ledger::Transaction removal{
        .writes = {{.before = approval->row}},
        .events = {{record.id, "removed", context.now,
                    approval::build_audit_event("removed", record, context).detail}}};
    std::ignore = co_await repository_.commit_transaction(std::move(removal));
  } else if (!owner.empty()) {
    if (owner != repository_.get_replica_id() &&
        !replicas_.is_lease_expired(owner, record.attempts.claimed_at)) {
      co_return;
    }
    const approval::OutcomeUnknown event{record.attempts.claim_count,
                                         "the gateway stopped while sending it"};
    std::ignore = co_await repository_.apply_event(approval, event);
  } else {
    std::ignore =
        co_await repository_.update_approval(approval, make_timer_mutator(approval->row->due));
  }
}

void MaintenanceWorker::handle_approval_change(const ApprovalPtr& approval) {
  const approval::Record& record = approval->record;
  // A new approval is stale if an outdated replica parked it, or a reload followed its evaluation.
  if (add_to_filter(record) && record.status == approval::Status::pending &&
      record.visible_version == 1 && revalidator_.needs_revalidation(record)) {
    repository_.spawn_task(revalidator_.void_if_invalid(approval));
  }
}

void MaintenanceWorker::handle_cluster_change(const ClusterView& view) {
  const auto previous = std::exchange(last_view_, view);
  if (!previous || view.change_count != previous->change_count ||
      view.divergent_apis != previous->divergent_apis ||
      view.outdated_apis != previous->outdated_apis || view.peer_scopes != previous->peer_scopes) {
    // The ledger has just answered, so the scan that narrows these starts at once.
    for (const auto& api : view.changed_apis) filter_.add_stale_api(api);
    if (!view.changed_apis.empty() || !view.divergent_apis.empty()) {
      handle_policy_change(view.peer_scopes);
    }
  }
  filter_.mark_stale_apis_complete();
  start_rebuild_if_due();
  if (!view.changed_apis.empty()) {
    repository_.spawn_task(
        permissions_.expire_permissions(repository_.get_time() + std::chrono::years(100)));
  }
  // Recovery looks one lease ahead, so that calls left approved or sending are not delayed.
  if (!previous) {
    repository_.spawn_task(
        process_due_approvals(repository_.get_time() + repository_.get_settings().lease));
  }
}

void MaintenanceWorker::handle_policy_change(std::span<const GatedScope> ungated_scopes) {
  for (const auto& scope : ungated_scopes) filter_.add_stale_scope(scope);
  needs_revalidation_ = true;
}

bool MaintenanceWorker::add_to_filter(const approval::Record& record) {
  if (record.replayable) filter_.add_replay(record);
  if (record.deduplication_keys.identity.empty() ||
      repository_.has_api_hash(record.api, record.api_hash)) {
    return false;
  }
  filter_.add_stale_approval(record);
  apis_with_stale_approvals_.insert(record.api);
  return true;
}

void MaintenanceWorker::start_rebuild_if_due() {
  if (is_rebuilding_ || !last_view_ || !repository_.is_available()) return;
  const bool may_shrink =
      filter_.has_stale_keys() || filter_.has_replay_keys() || !last_view_->changed_apis.empty();
  if (needs_revalidation_ || !filter_.are_replays_complete() ||
      (may_shrink && repository_.get_steady_time() >= next_rebuild_at_)) {
    repository_.spawn_task(rebuild_filter());
  }
}

Task<> MaintenanceWorker::rebuild_filter() {
  is_rebuilding_ = true;
  ClusterView view = *last_view_;
  const bool revalidate = std::exchange(needs_revalidation_, false);
  apis_with_stale_approvals_.clear();
  filter_.begin_rebuild();
  // While replicas diverge, another one may have parked a call that has not been reported yet.
  for (const auto& scope : view.peer_scopes) filter_.add_stale_scope(scope);

  // The active approvals include the replayable ones, which are usually far fewer.
  const bool may_have_stale = revalidate || filter_.has_stale_keys() || !view.changed_apis.empty();
  Scan scan = may_have_stale
                  ? repository_.scan_active(revalidation_page_size)
                  : repository_.scan({.indexes = {std::string(IndexKeyBuilder::replayable_index)},
                                      .limit = replayable_page_size});
  const auto row_count = co_await add_scanned_approvals(std::move(scan), revalidate);
  is_rebuilding_ = false;
  if (!row_count) {
    needs_revalidation_ |= revalidate;
    co_return;
  }
  // After a policy change during the scan, some records were compared with the previous policy.
  if (needs_revalidation_) co_return start_rebuild_if_due();

  filter_.finish_rebuild();
  next_rebuild_at_ = repository_.get_steady_time() +
                     std::max(min_rebuild_interval, rebuild_interval_per_row * *row_count);
  std::erase_if(view.changed_apis,
                [&](const std::string& api) { return apis_with_stale_approvals_.contains(api); });
  if (!view.changed_apis.empty()) {
    replicas_.clear_changed_apis(std::move(view.changed_apis), view.change_count);
  }
}

Task<std::optional<std::int64_t>> MaintenanceWorker::add_scanned_approvals(Scan scan,
                                                                           bool revalidate) {
  std::int64_t row_count = 0;
  while (scan.has_more()) {
    const auto approvals = co_await scan.read_approvals();
    if (!approvals) co_return std::nullopt;
    row_count += std::ssize(*approvals);
    std::vector<Task<>> revalidations;
    std::int64_t request_bytes = 0;
    for (const auto& approval : *approvals) {
      const approval::Record& record = approval->record;
      if (!add_to_filter(record) || !revalidate || !revalidator_.needs_revalidation(record))
        continue;
      revalidations.push_back(revalidator_.void_if_invalid(approval));
      request_bytes += record.payloads.request_bytes;
      if (request_bytes < max_concurrent_revalidation_bytes) continue;
      co_await when_all(std::exchange(revalidations, {}));
      request_bytes = 0;
    }
    co_await when_all(std::move(revalidations));
  }
  co_return row_count;
}

}  // namespace holdpoint::approvals
