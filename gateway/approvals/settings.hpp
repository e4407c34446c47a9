#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "approval/transition.hpp"
#include "ledger/row.hpp"

namespace holdpoint::identity {
class Directory;
}

namespace holdpoint::approvals {

struct ApiSettings {
  // Changes with anything that can change a verdict or its requirements, including the base URL.
  // It is equal on all replicas that have the same policy.
  std::string api_hash;
  std::vector<std::string> rule_hashes;  // of the rules with `standing`
  // Bounds the unknown outcomes that one crash of this process can cause.
  std::int64_t max_concurrent_sends = 16;
  std::vector<approval::BudgetLimit> budgets;
  std::vector<std::string> approvers;  // of all rules and budgets
};

// Builds the outbox rows to commit with an audit event. Called on the ledger's thread, and again
// after a conflict. `event` is one of parked, voted (below the quorum), approved, rejected,
// expired, withdrawn, voided, sending, deferred, sent, unknown, failed, resolved and erased. A call
// under a standing permission starts with standing_used in place of parked.
using OutboxBuilder = std::function<std::vector<ledger::Row>(const approval::Record& record,
                                                             std::string_view event, Time now)>;

// A superset of the calls that one entry of an approval rule gates.
struct GatedScope {
  std::string api;
  std::string rule_hash;  // equal only for rules that gate the same calls
  std::vector<std::string> methods;
  std::string path;  // a template; empty for all paths
  bool operator==(const GatedScope&) const = default;
};

// The part of the configuration that the approval service uses. A reload replaces all of it.
struct Settings {
  std::string policy_hash;  // printable; recorded in every audit event
  std::map<std::string, ApiSettings, std::less<>> apis;
  std::vector<GatedScope> gated_scopes;
  // Both count all the calls of one agent, for any requester.
  std::int64_t max_pending_per_caller = 1000;
  std::int64_t max_parked_bytes_per_agent = std::int64_t{256} << 20U;
  approval::Retention retention;
  // How long the send of a dead replica stays `sending`.
  Duration lease = std::chrono::seconds(10);
  OutboxBuilder build_outbox_rows;                       // may be empty
  std::shared_ptr<const identity::Directory> directory;  // if null, every principal is valid
  // A copy of the FreezeTable, which outlives a restore of the ledger. May be empty.
  std::filesystem::path freeze_file;
};

using SteadyClock = std::function<Instant()>;

// Counted since the process started.
struct Statistics {
  std::map<std::string, std::uint64_t> event_counts;  // committed audit events, by type
  std::uint64_t conflict_count = 0;                   // commits refused for a changed row
};

}  // namespace holdpoint::approvals
