#include "gateway/approvals/policy_history.hpp"

#include <algorithm>

#include "policy/base/crypto.hpp"
#include "policy/base/serialization.hpp"

namespace holdpoint::approvals {

struct Format1Heartbeat {
  std::string replica_id;
  Time at;
  std::int64_t policy_epoch = 0;
  std::vector<ApiHash> api_hashes;
};

static void visit_fields(auto& io, MaybeConst<ApiHash> auto& v) { io(v.api, v.hash); }
static void visit_fields(auto& io, MaybeConst<PolicyHistory::ChangedApi> auto& v) {
  io(v.api, v.at);
}
static void visit_fields(auto& io, MaybeConst<PolicyHistory::LoadedPolicy> auto& v) {
  io(v.digest, v.epoch);
}
static void visit_fields(auto& io, MaybeConst<GatedScope> auto& v) {
  io(v.api, v.rule_hash, v.methods, v.path);
}
static void visit_fields(auto& io, MaybeConst<Heartbeat> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.replica_id), with_tag<1>(v.at), with_tag<2>(v.policy_epoch),
                      with_tag<3>(v.api_hashes), with_tag<4>(v.gated_scopes));
}
static void visit_fields(auto& io, MaybeConst<PolicyHistory> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.loaded_policies), with_tag<1>(v.last_api_hashes),
                      with_tag<2>(v.changed_apis), with_tag<3>(v.change_count));
}
static void visit_fields(Deserializer& read, Format1Heartbeat& v) {
  read(v.replica_id, v.at, v.policy_epoch, v.api_hashes);
}

namespace {

constexpr int policy_history_format = 2;
constexpr std::size_t max_loaded_policies = 32;
// Much longer than the time between evaluating a call under the old policy and parking it.
constexpr Duration min_change_age = std::chrono::minutes(30);
// While replicas diverge, the time of a change is renewed this often instead of by each heartbeat.
constexpr Duration change_renewal_interval = std::chrono::minutes(1);

// Adds the APIs of `from` that `to` lacks or has with another hash. Both are sorted by API.
void add_changed_apis(const std::vector<ApiHash>& from, const std::vector<ApiHash>& to,
                      NameSet& output) {
  for (const auto& [api, hash] : from) {
    const auto other = std::ranges::lower_bound(to, api, {}, &ApiHash::api);
    if (other == to.end() || other->api != api || other->hash != hash) output.insert(api);
  }
}

NameSet find_divergent_apis(const Heartbeat& own, std::span<const Heartbeat> peers) {
  NameSet apis;
  for (const auto& peer : peers) {
    add_changed_apis(own.api_hashes, peer.api_hashes, apis);
    add_changed_apis(peer.api_hashes, own.api_hashes, apis);
  }
  return apis;
}

}  // namespace

std::vector<GatedScope> find_removed_scopes(std::span<const GatedScope> before,
                                            std::span<const GatedScope> after) {
  std::set<std::pair<std::string_view, std::string_view>> kept_rules;
  for (const auto& scope : after) kept_rules.emplace(scope.api, scope.rule_hash);
  std::vector<GatedScope> removed_scopes;
  for (const auto& scope : before) {
    if (!kept_rules.contains({scope.api, scope.rule_hash})) removed_scopes.push_back(scope);
  }
  return removed_scopes;
}

std::optional<Heartbeat> Heartbeat::decode_bytes(std::string_view bytes) {
  Heartbeat heartbeat;
  if (!deserialize(bytes, heartbeat)) return std::nullopt;
  return heartbeat;
}

std::string Heartbeat::encode_bytes() const { return serialize(*this); }

std::optional<PolicyHistory> PolicyHistory::decode_bytes(std::string_view bytes) {
  int format = 0;
  PolicyHistory history;
  if (deserialize(bytes, format, history) && format == policy_history_format) return history;
  history = {};
  std::vector<Format1Heartbeat> unused_heartbeats;
  std::int64_t unused_epoch = 0;
  if (format == 1 && deserialize(bytes, format, unused_heartbeats, history.last_api_hashes,
                                 history.changed_apis, unused_epoch, history.change_count)) {
    return history;
  }
  return std::nullopt;
}

std::string PolicyHistory::encode_bytes() const { return serialize(policy_history_format, *this); }

std::int64_t PolicyHistory::assign_epoch(const std::vector<ApiHash>& api_hashes, bool is_reload) {
  const std::string digest = compute_sha256(serialize(api_hashes));
  const auto known = std::ranges::find(loaded_policies, digest, &LoadedPolicy::digest);
  if (known != loaded_policies.end() && !is_reload) return known->epoch;
  const std::int64_t epoch = loaded_policies.empty() ? 1 : loaded_policies.back().epoch + 1;
  if (known != loaded_policies.end()) loaded_policies.erase(known);
  if (loaded_policies.size() == max_loaded_policies) loaded_policies.erase(loaded_policies.begin());
  loaded_policies.push_back({digest, epoch});
  return epoch;
}

void PolicyHistory::record_changes(const Heartbeat& own, std::span<const Heartbeat> peers,
                                   bool is_joining) {
  NameSet apis = find_divergent_apis(own, peers);
  if (is_joining || apis.empty()) {
    add_changed_apis(last_api_hashes, own.api_hashes, apis);
    last_api_hashes = own.api_hashes;
  }
  if (is_joining && !apis.empty()) ++change_count;
  for (const auto& api : apis) {
    const auto entry = std::ranges::find(changed_apis, api, &ChangedApi::api);
    if (entry == changed_apis.end()) {
      changed_apis.push_back({api, own.at});
    } else if (is_joining || own.at - entry->at >= change_renewal_interval) {
      entry->at = own.at;
    }
  }
}

void PolicyHistory::clear_changed_apis(const NameSet& apis, std::int64_t as_of, Time now) {
  if (as_of != change_count) return;
  std::erase_if(changed_apis, [&](const ChangedApi& entry) {
    return apis.contains(entry.api) && now - entry.at >= min_change_age;
  });
}

ClusterView PolicyHistory::build_cluster_view(const Heartbeat& own,
                                              std::span<const Heartbeat> peers) const {
  ClusterView view{.divergent_apis = find_divergent_apis(own, peers), .change_count = change_count};
  for (const auto& entry : changed_apis) view.changed_apis.insert(entry.api);
  for (const auto& peer : peers) {
    if (peer.api_hashes == own.api_hashes) continue;
    view.peer_scopes.append_range(find_removed_scopes(peer.gated_scopes, own.gated_scopes));
  }
  const auto newest = std::ranges::max_element(peers, {}, &Heartbeat::policy_epoch);
  if (newest != peers.end() && newest->policy_epoch >= own.policy_epoch) {
    view.outdated_apis = find_divergent_apis(own, {&*newest, 1});
  }
  return view;
}

}  // namespace holdpoint::approvals
