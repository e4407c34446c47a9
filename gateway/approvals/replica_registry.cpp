#include "gateway/approvals/replica_registry.hpp"

#include <algorithm>
#include <utility>

#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::approvals {
namespace {

constexpr Duration heartbeat_interval = std::chrono::seconds(1);
// The policy of a replica with no heartbeat for this long no longer counts.
constexpr Duration replica_timeout = std::chrono::seconds(5);

// Both names are part of the stored format. The history is found by a unique key, so that a corrupt
// row can be replaced under another id.
constexpr const char* policy_history_key = "roster";
constexpr const char* replica_index = "replicas";

}  // namespace

Task<bool> ReplicaRegistry::register_policy(PolicyLoad load) {
  ledger::Event event{
      {}, load == PolicyLoad::start ? "started" : "reloaded", repository_.get_time()};
  JsonWriter out(event.detail);
  out.begin_object().write_field("policy", repository_.get_settings().policy_hash);
  out.write_field("replica", repository_.get_replica_id()).end_object();
  pending_events_.push_back(std::move(event));
  pending_loads_.push_back(load);
  is_registered_ = true;
  co_return co_await write_heartbeat();
}

Task<> ReplicaRegistry::unregister_replica() {
  is_registered_ = false;
  co_await write_heartbeat();
}

void ReplicaRegistry::clear_changed_apis(NameSet apis, std::int64_t change_count) {
  cleared_apis_ = std::move(apis);
  cleared_at_change_count_ = change_count;
  needs_write_ = true;
}

Task<> ReplicaRegistry::write_heartbeat_if_due() {
  const Instant now = repository_.get_steady_time();
  if (is_registered_ && repository_.is_shared() && now >= next_heartbeat_at_) {
    next_heartbeat_at_ = now + heartbeat_interval;
    needs_write_ = true;
  }
  if (needs_write_ && !is_writing_) co_await write_heartbeat();
}

Task<bool> ReplicaRegistry::write_heartbeat() {
  while (is_writing_) co_await writers_.wait();
  is_writing_ = true;
  needs_write_ = false;
  auto result = co_await retry_on_conflict([this] { return try_write_heartbeat(); });
  // A read after the commit sees every replica that did not yet see this one.
  if (result) result = co_await read_cluster();
  is_writing_ = false;
  needs_write_ |= !result;
  writers_.notify_all();
  co_return result.has_value();
}

Task<ServiceResult<void>> ReplicaRegistry::try_write_heartbeat() {
  if (const auto read = co_await read_cluster(); !read) co_return read;
  Heartbeat heartbeat{repository_.get_replica_id(), repository_.get_time()};
  if (repository_.is_shared()) heartbeat.gated_scopes = repository_.get_settings().gated_scopes;
  PolicyHistory history = history_;
  for (const auto& [name, hashes] : repository_.get_settings().apis) {
    heartbeat.api_hashes.push_back({name, hashes.api_hash});
    // Without the previous hashes, any API may have stale approvals.
    if (history_row_.corrupt) history.last_api_hashes.push_back({name, {}});
  }
  // A restore can revert this replica's row to an earlier policy.
  const bool is_reload = std::ranges::contains(pending_loads_, PolicyLoad::changed_reload) ||
                         (self_.row && self_.heartbeat.api_hashes != heartbeat.api_hashes);
  heartbeat.policy_epoch = is_reload || !self_.row
                               ? history.assign_epoch(heartbeat.api_hashes, is_reload)
                               : self_.heartbeat.policy_epoch;
  history.record_changes(heartbeat, get_live_heartbeats(), is_reload || !is_own_row_live());
  history.clear_changed_apis(cleared_apis_, cleared_at_change_count_, heartbeat.at);

  const auto load_count = std::ssize(pending_loads_);
  const auto rows = co_await repository_.commit_transaction(build_transaction(heartbeat, history));
  if (!rows) co_return std::unexpected(rows.error());
  // A reload during the commit has added changes, which stay pending.
  pending_events_.erase(pending_events_.begin(), pending_events_.begin() + load_count);
  pending_loads_.erase(pending_loads_.begin(), pending_loads_.begin() + load_count);
  if (!needs_write_) cleared_apis_.clear();
  for (auto& [id, peer] : peers_) ++peer.missed_heartbeat_count;
  co_return {};
}

ledger::Transaction ReplicaRegistry::build_transaction(const Heartbeat& heartbeat,
                                                       const PolicyHistory& history) const {
  ledger::Transaction transaction{.events = pending_events_};
  auto& writes = transaction.writes;
  if (is_registered_) {
    writes.push_back({.before = self_.row,
                      .after = ledger::Row{.kind = ledger::Kind::replica,
                                           .id = self_.row ? self_.row->id : generate_row_id(),
                                           .data = heartbeat.encode_bytes(),
                                           .index_entries = {{replica_index}}}});
  } else if (self_.row) {
    writes.push_back({.before = self_.row});
  }
  for (const auto& [id, peer] : peers_) {
    if (is_lease_expired(id, {})) writes.push_back({.before = peer.row});
  }
  // Writing the shared row also makes the other replicas refresh their views at once.
  if (history != history_ || !pending_loads_.empty() || !is_registered_ || !is_own_row_live()) {
    writes.push_back(
        {.before = history_row_.row,
         .after = ledger::Row{.kind = ledger::Kind::policy,
                              .id = history_row_.row ? history_row_.id : generate_row_id(),
                              .data = history.encode_bytes(),
                              .keys = {policy_history_key}}});
    if (history_row_.corrupt) writes.back().key_transfers = {{policy_history_key, history_row_.id}};
  }
  return transaction;
}

Task<ServiceResult<void>> ReplicaRegistry::read_cluster() {
  auto history_row =
      co_await repository_.read_row({.kind = ledger::Kind::policy, .key = policy_history_key});
  if (!history_row) co_return std::unexpected(history_row.error());
  std::vector<ledger::LookupResult> rows;
  Scan scan =
      repository_.scan({.indexes = {replica_index}, .kind = ledger::Kind::replica, .limit = 256});
  while (scan.has_more()) {
    const auto page = co_await scan.read_rows();
    if (!page) co_return std::unexpected(page.error());
    rows.insert(rows.end(), page->begin(), page->end());
  }
  history_row_ = std::move(*history_row);
  history_ = PolicyHistory::decode_bytes(history_row_.row ? history_row_.row->data : "")
                 .value_or(PolicyHistory{});
  update_peers(rows);
  update_view();
  co_return {};
}

Task<> ReplicaRegistry::refresh_view() { std::ignore = co_await read_cluster(); }

void ReplicaRegistry::update_peers(const std::vector<ledger::LookupResult>& rows) {
  const Time now = repository_.get_time();
  const auto previous_peers = std::exchange(peers_, {});
  self_ = {};
  for (const auto& result : rows) {
    auto heartbeat = Heartbeat::decode_bytes(result.row->data);
    if (!heartbeat) continue;
    const bool is_own = heartbeat->replica_id == repository_.get_replica_id();
    const auto previous = previous_peers.find(heartbeat->replica_id);
    Peer& peer = is_own ? self_ : peers_[heartbeat->replica_id];
    peer = previous != previous_peers.end() && previous->second.heartbeat.at == heartbeat->at
               ? previous->second
               : Peer{.last_seen_at = heartbeat->at};
    peer.row = result.row;
    peer.heartbeat = std::move(*heartbeat);
    peer.last_seen_at = std::min(peer.last_seen_at, now);  // the clock can move backward
  }
  // After an outage every heartbeat is old, so the peers that were active get a new timeout.
  const bool had_outage = self_.row && now - self_.last_seen_at >= replica_timeout / 2;
  for (auto& [id, peer] : peers_) {
    if (had_outage && peer.missed_heartbeat_count < replica_timeout / heartbeat_interval) {
      peer.last_seen_at = now;
    }
  }
  read_at_ = now;
}

void ReplicaRegistry::update_view() {
  // A replica that the others consider dead has no current policy until its next heartbeat.
  if (!is_own_row_live()) return;
  ClusterView view = history_.build_cluster_view(self_.heartbeat, get_live_heartbeats());
  if (view_ == view) return;
  is_policy_outdated_ = !view.outdated_apis.empty();
  view_ = std::move(view);
  on_change_(*view_);
}

std::vector<Heartbeat> ReplicaRegistry::get_live_heartbeats() const {
  std::vector<Heartbeat> heartbeats;
  for (const auto& [id, peer] : peers_) {
    if (is_live(id)) heartbeats.push_back(peer.heartbeat);
  }
  return heartbeats;
}

bool ReplicaRegistry::is_own_row_live() const {
  return self_.row && (!repository_.is_shared() ||
                       repository_.get_time() - self_.last_seen_at < replica_timeout);
}

bool ReplicaRegistry::is_live(std::string_view replica_id) const {
  if (replica_id == repository_.get_replica_id()) return true;
  const auto peer = peers_.find(replica_id);
  return repository_.is_shared() && peer != peers_.end() &&
         read_at_ - peer->second.last_seen_at <= replica_timeout;
}

bool ReplicaRegistry::is_lease_expired(std::string_view replica_id, Time claimed_at) const {
  // An unshared ledger has one process, so any other replica has exited.
  if (!repository_.is_shared()) return true;
  const auto peer = peers_.find(replica_id);
  const Time renewed_at =
      peer == peers_.end() ? claimed_at : std::max(claimed_at, peer->second.last_seen_at);
  return read_at_ - renewed_at >= repository_.get_settings().lease;
}

}  // namespace holdpoint::approvals
