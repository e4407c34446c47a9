#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gateway/approvals/settings.hpp"
#include "policy/base/time.hpp"

// The content of the replicas' ledger rows and of the row that they share, and pure functions on
// it.
namespace holdpoint::approvals {

using NameSet = std::set<std::string, std::less<>>;

struct ApiHash {
  std::string api, hash;
  bool operator==(const ApiHash&) const = default;
};

// The row of one replica.
struct Heartbeat {
  static std::optional<Heartbeat> decode_bytes(std::string_view bytes);
  [[nodiscard]] std::string encode_bytes() const;

  std::string replica_id;
  Time at;
  std::int64_t policy_epoch = 0;  // the live replica with the highest value has the current policy
  std::vector<ApiHash> api_hashes;  // sorted by API
  std::vector<GatedScope> gated_scopes;
};

// Returns the scopes of `before` whose rule is not in `after`.
std::vector<GatedScope> find_removed_scopes(std::span<const GatedScope> before,
                                            std::span<const GatedScope> after);

// The policies of the live replicas, as seen by one of them.
struct ClusterView {
  NameSet outdated_apis;          // APIs whose local hash differs from that of the current policy
  NameSet divergent_apis;         // APIs whose hash differs between live replicas
  NameSet changed_apis;           // APIs that may have approvals parked under another hash
  std::int64_t change_count = 0;  // incremented whenever an API gets a new hash
  std::vector<GatedScope> peer_scopes;  // gated by another live replica, under a rule not held here
  bool operator==(const ClusterView&) const = default;
};

// The shared row. It is written when a policy is loaded, and outlives the replicas.
struct PolicyHistory {
  struct ChangedApi {
    std::string api;
    Time at;
    bool operator==(const ChangedApi&) const = default;
  };
  struct LoadedPolicy {
    std::string digest;  // of its API hashes
    std::int64_t epoch = 0;
    bool operator==(const LoadedPolicy&) const = default;
  };

  static std::optional<PolicyHistory> decode_bytes(std::string_view bytes);
  [[nodiscard]] std::string encode_bytes() const;

  // Returns the epoch of a policy. A reload gets a new epoch, and becomes current. So does a start,
  // unless the policy was loaded before: it then keeps its epoch, and stays behind its successors.
  std::int64_t assign_epoch(const std::vector<ApiHash>& api_hashes, bool is_reload);
  // Adds to `changed_apis` what differs between `own`, the live `peers` and the last policy.
  // `is_joining` means that `own` is a new policy, or of a replica that was not live.
  void record_changes(const Heartbeat& own, std::span<const Heartbeat> peers, bool is_joining);
  // Removes `apis` from `changed_apis`, unless `change_count` is no longer `as_of` or the change is
  // recent.
  void clear_changed_apis(const NameSet& apis, std::int64_t as_of, Time now);
  [[nodiscard]] ClusterView build_cluster_view(const Heartbeat& own,
                                               std::span<const Heartbeat> peers) const;
  bool operator==(const PolicyHistory&) const = default;

  std::vector<LoadedPolicy> loaded_policies;  // the most recent, by ascending epoch
  std::vector<ApiHash> last_api_hashes;       // compared at the next start
  std::vector<ChangedApi> changed_apis;
  std::int64_t change_count = 0;
};

}  // namespace holdpoint::approvals
