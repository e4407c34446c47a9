#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "gateway/approvals/approval_repository.hpp"
#include "gateway/approvals/policy_history.hpp"

namespace holdpoint::approvals {

// Writes this replica's row every second, and derives from all replicas' rows which policy is
// current. A heartbeat also renews the lease that covers all the claims of its replica.
class ReplicaRegistry {
 public:
  enum class PolicyLoad : std::uint8_t { start, changed_reload, unchanged_reload };

  // `on_change` is called with the first view, and whenever the view changes.
  ReplicaRegistry(ApprovalRepository& repository, std::function<void(const ClusterView&)> on_change)
      : repository_(repository), on_change_(std::move(on_change)) {}

  // Publishes the repository's settings, with an audit event. Returns false if the ledger is
  // unavailable; later heartbeats then retry.
  Task<bool> register_policy(PolicyLoad load);
  Task<> unregister_replica();
  // Records that `apis` had no stale approval when ClusterView::change_count was `change_count`.
  void clear_changed_apis(NameSet apis, std::int64_t change_count);

  Task<> write_heartbeat_if_due();
  // Reads the rows again after another replica has joined, left or loaded a policy.
  Task<> refresh_view();

  // Empty until the first heartbeat is committed.
  [[nodiscard]] const std::optional<ClusterView>& get_view() const { return view_; }
  // Only a replica with the current policy of `api` may send or void its approvals.
  [[nodiscard]] bool has_current_policy(std::string_view api) const {
    return is_view_fresh() && !view_->outdated_apis.contains(api);
  }
  // Whether another live replica has a newer policy for any API. Thread-safe.
  [[nodiscard]] bool is_policy_outdated() const { return is_policy_outdated_; }
  [[nodiscard]] bool is_divergent(std::string_view api) const {
    return view_ && view_->divergent_apis.contains(api);
  }
  [[nodiscard]] bool is_live(std::string_view replica_id) const;
  // Whether another replica can neither begin nor finish a send that it claimed at `claimed_at`.
  [[nodiscard]] bool is_lease_expired(std::string_view replica_id, Time claimed_at) const;

  void record_directory_load() { directory_loaded_at_ = repository_.get_time(); }
  // An unknown principal counts as removed only if it acted by this time. One that acted later was
  // accepted by another replica, whose keys and people may be newer.
  [[nodiscard]] Time get_revocation_cutoff() const {
    const auto is_live_peer = [this](const auto& peer) { return is_live(peer.first); };
    return std::ranges::any_of(peers_, is_live_peer) ? directory_loaded_at_ : Time::max();
  }

 private:
  struct Peer {
    ledger::RowPtr row;
    Heartbeat heartbeat;
    Time last_seen_at;               // its heartbeat, or the end of a later outage
    int missed_heartbeat_count = 0;  // heartbeats of this replica since the peer's last
  };

  Task<bool> write_heartbeat();
  Task<ServiceResult<void>> try_write_heartbeat();
  Task<ServiceResult<void>> read_cluster();
  void update_peers(const std::vector<ledger::LookupResult>& rows);
  void update_view();
  [[nodiscard]] ledger::Transaction build_transaction(const Heartbeat& heartbeat,
                                                      const PolicyHistory& history) const;
  [[nodiscard]] std::vector<Heartbeat> get_live_heartbeats() const;
  [[nodiscard]] bool is_own_row_live() const;
  [[nodiscard]] bool is_view_fresh() const { return view_ && is_own_row_live(); }

  ApprovalRepository& repository_;
  const std::function<void(const ClusterView&)> on_change_;

  // Changes that the next heartbeat publishes.
  std::vector<ledger::Event> pending_events_;
  std::vector<PolicyLoad> pending_loads_;
  NameSet cleared_apis_;
  std::int64_t cleared_at_change_count_ = 0;

  bool is_registered_ = false, is_writing_ = false, needs_write_ = false;
  WaitQueue writers_;
  Instant next_heartbeat_at_;
  Time directory_loaded_at_;

  // As of the last read.
  ledger::LookupResult history_row_;
  PolicyHistory history_;
  Peer self_;
  std::map<std::string, Peer, std::less<>> peers_;  // by replica id
  Time read_at_;
  std::optional<ClusterView> view_;
  std::atomic<bool> is_policy_outdated_ = false;
};

}  // namespace holdpoint::approvals
