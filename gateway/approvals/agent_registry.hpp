#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "gateway/approvals/approval_repository.hpp"

namespace holdpoint::approvals {

class StandingPermissionService;

struct AgentSummary {
  FreezeState freeze;
  bool has_key = false;
  Time last_seen_at;  // the epoch if unknown
  std::int64_t open_approval_count = 0;
  std::int64_t voided_approval_count = 0, revoked_permission_count = 0;  // by this request
};

inline constexpr std::string_view frozen_agent_reason = "an administrator froze the agent";

// Merges the stored states of `caller` and of its delegation chain into the FreezeTable, so that
// the table has every freeze of them that any replica has acknowledged.
Task<ServiceResult<void>> refresh_freeze_states(ApprovalRepository& repository,
                                                const approval::Principal& caller);

// Lists, freezes and unfreezes agents, and synchronizes the FreezeTable with the ledger in both
// directions: a state that the ledger lacks, after an outage or a restore, is written again.
// It runs on the ledger's thread. `admin` must be authorized already.
class AgentRegistry {
 public:
  using Principal = approval::Principal;

  AgentRegistry(ApprovalRepository& repository, StandingPermissionService& permissions);

  // Loads the FreezeTable. After a failure, run_periodic_tasks() retries.
  Task<> synchronize_table();
  void run_periodic_tasks();
  // Voids `approval` if it raced a freeze.
  void handle_approval_change(const ApprovalPtr& approval);
  // Records that an agent has called. One that has a JWT is also stored, since no key lists it.
  Task<> record_activity(AgentId id, bool has_jwt);

  // Returns the agents of the admin's tenant, ordered by name.
  Task<ServiceResult<std::vector<AgentSummary>>> list_agents(Principal admin);
  // Both fail with unknown_agent for a name that list_agents() lacks, unless `is_forced`. If the
  // ledger is unavailable, a freeze fails but is in force on this replica, and is stored later.
  Task<ServiceResult<AgentSummary>> freeze_agent(Principal admin, std::string name, bool is_forced);
  Task<ServiceResult<AgentSummary>> unfreeze_agent(Principal admin, std::string name);

 private:
  using Summaries = std::map<std::string, AgentSummary>;  // by name
  struct Activity {
    Time seen_at, stored_at;
  };

  // Adds what this replica knows even if it fails.
  Task<ServiceResult<void>> collect_agents(std::string tenant, Summaries& agents);
  Task<ServiceResult<void>> load_and_repair_states();
  // Returns the number of approvals of the tenant that it voided.
  Task<ServiceResult<std::int64_t>> void_revoked_approvals(std::string tenant);
  Task<> apply_table_change();
  Task<> remove_inactive_agents();
  [[nodiscard]] FreezeState build_state(const Principal& admin, const std::string& name,
                                        bool is_frozen) const;
  void load_freeze_file();
  void save_freeze_file();

  ApprovalRepository& repository_;
  StandingPermissionService& permissions_;
  FreezeTable& table_ = repository_.get_freeze_table();
  const std::filesystem::path freeze_file_ = repository_.get_settings().freeze_file;
  std::map<AgentId, Activity> activities_;
  bool needs_synchronization_ = true, is_synchronizing_ = false;
  int active_sweep_count_ = 0;
  std::uint64_t applied_generation_ = 0, saved_generation_ = 0;
  Time synchronized_restore_time_;
  Instant next_poll_at_, next_removal_at_;
};

}  // namespace holdpoint::approvals
