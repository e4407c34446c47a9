#include "gateway/approvals/agent_registry.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "approval/access.hpp"
#include "gateway/approvals/standing_permissions.hpp"
#include "gateway/identity/directory.hpp"
#include "gateway/telemetry/notice.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/file.hpp"
#include "policy/base/json_writer.hpp"
#include "policy/base/printable.hpp"
#include "policy/base/serialization.hpp"

namespace holdpoint::approvals {

void visit_fields(auto& io, MaybeConst<FreezeState> auto& state) {
  visit_tagged_fields(io, with_tag<0>(state.tenant), with_tag<1>(state.name),
                      with_tag<2>(state.is_frozen), with_tag<3>(state.changed_at),
                      with_tag<4>(state.changed_by), with_tag<5>(state.audit_detail));
}

namespace {

constexpr Duration freeze_poll_interval = std::chrono::milliseconds(290);
constexpr Duration activity_store_interval = std::chrono::minutes(10);
constexpr Duration inactive_agent_retention = std::chrono::days(90);
constexpr std::size_t max_tracked_activities = 100'000;
constexpr std::size_t agent_page_size = 256;

// The index names and the key are part of the stored format.
constexpr const char* freeze_index = "freezes";  // the agents that were ever frozen
std::string get_agent_index_name(const std::string& tenant) { return "agents" + serialize(tenant); }
std::string get_agent_key(const std::string& tenant, const std::string& name) {
  return "agent" + serialize(tenant, name);
}

struct StoredAgent {
  FreezeState freeze;
  Time last_seen_at;
};

std::optional<StoredAgent> decode_agent(const ledger::LookupResult& result) {
  StoredAgent agent;
  if (!result.row || !deserialize(result.row->data, agent.freeze, agent.last_seen_at)) {
    return std::nullopt;
  }
  return agent;
}

Task<ServiceResult<std::vector<StoredAgent>>> scan_agents(ApprovalRepository& repository,
                                                          std::string index) {
  std::vector<StoredAgent> agents;
  Scan scan = repository.scan(
      {.indexes = {std::move(index)}, .kind = ledger::Kind::agent, .limit = agent_page_size});
  while (scan.has_more()) {
    const auto rows = co_await scan.read_rows();
    if (!rows) co_return std::unexpected(rows.error());
    for (const auto& row : *rows) {
      if (auto agent = decode_agent(row)) agents.push_back(std::move(*agent));
    }
  }
  co_return agents;
}

// Writes each member of `agent` that is later than the stored one.
Task<ServiceResult<void>> try_store_agent(ApprovalRepository& repository, StoredAgent agent) {
  const std::string key = get_agent_key(agent.freeze.tenant, agent.freeze.name);
  const ledger::Lookup lookup{.kind = ledger::Kind::agent, .key = key};
  const auto result = co_await repository.read_row(lookup);
  if (!result) co_return std::unexpected(result.error());
  ledger::Transaction transaction;
  const auto stored = decode_agent(*result);
  if (agent.freeze.changed_at > (stored ? stored->freeze.changed_at : Time())) {
    transaction.events.push_back({"", agent.freeze.is_frozen ? "agent_frozen" : "agent_unfrozen",
                                  repository.get_time(), agent.freeze.audit_detail});
  } else if (stored) {
    if (agent.last_seen_at <= stored->last_seen_at) co_return ServiceResult<void>();
    agent.freeze = stored->freeze;
  }
  if (stored) agent.last_seen_at = std::max(agent.last_seen_at, stored->last_seen_at);

  ledger::Row row{.kind = ledger::Kind::agent,
                  .id = result->row ? result->id : generate_row_id(),
                  .data = serialize(agent.freeze, agent.last_seen_at),
                  .index_entries = {{get_agent_index_name(agent.freeze.tenant)}},
                  .keys = {key}};
  if (agent.freeze.changed_at == Time()) {
    row.due = agent.last_seen_at + inactive_agent_retention;
  } else {
    row.index_entries.push_back({freeze_index});
  }
  transaction.writes.push_back({.before = result->row, .after = std::move(row)});
  if (result->corrupt) transaction.writes.back().key_transfers = {{key, result->id}};
  const auto committed = co_await repository.commit_transaction(std::move(transaction));
  co_return committed.transform([](const auto& /*rows*/) {});
}

Task<ServiceResult<void>> store_agent(ApprovalRepository& repository, FreezeState freeze,
                                      Time last_seen_at = {}) {
  const StoredAgent agent{std::move(freeze), last_seen_at};
  co_return co_await retry_on_conflict([&] { return try_store_agent(repository, agent); });
}

// An approval with an unknown outcome may still be resent, so those are included.
Scan scan_unfinished_approvals(ApprovalRepository& repository, const std::string& tenant) {
  using enum IndexKeyBuilder::IndexKind;
  const auto scope =
      approval::get_reader_visibility_scopes(approval::make_tenant_auditor(tenant)).front();
  return repository.scan({.indexes = {IndexKeyBuilder::get_index_name(open, scope),
                                      IndexKeyBuilder::get_index_name(unknown, scope)},
                          .limit = agent_page_size});
}

bool must_void_for_freeze(const FreezeTable& table, const approval::Record& record) {
  return !is_terminal(record) && table.is_revoked(record.caller, record.created_at);
}

Mutator make_freeze_mutator() {
  return make_mutator(approval::Void{std::string(frozen_agent_reason)});
}

Task<> void_and_count(ApprovalRepository& repository, ApprovalPtr approval,
                      ServiceResult<std::int64_t>& voided_count) {
  const auto updated =
      co_await repository.update_approval(std::move(approval), make_freeze_mutator());
  if (is_ledger_unavailable(updated)) voided_count = std::unexpected(updated.error());
  if (voided_count && updated && updated->approval->record.status == approval::Status::voided) {
    ++*voided_count;
  }
}

HttpError make_unknown_agent_error(const std::string& name,
                                   const std::map<std::string, AgentSummary>& agents) {
  std::vector<std::string_view> names;
  for (const auto& known_name : agents | std::views::keys) names.emplace_back(known_name);
  const std::string suggestion = format_suggestion(name, names);
  return {404, "unknown_agent",
          fmt::format("Nothing was changed: no agent named {} has a key or has made a call in your "
                      "tenant{}",
                      quote_text(name), suggestion.empty() ? "." : suggestion)};
}

}  // namespace

Task<ServiceResult<void>> refresh_freeze_states(ApprovalRepository& repository,
                                                const approval::Principal& caller) {
  std::vector<ledger::Lookup> lookups;
  const auto add_lookup = [&](const std::string& name) {
    lookups.push_back({.kind = ledger::Kind::agent, .key = get_agent_key(caller.tenant, name)});
  };
  add_lookup(caller.actor);
  std::ranges::for_each(caller.chain, add_lookup);
  const auto results = co_await repository.read_rows(std::move(lookups));
  if (!results) co_return std::unexpected(results.error());
  for (const auto& result : *results) {
    if (const auto agent = decode_agent(result)) {
      repository.get_freeze_table().merge_state(agent->freeze);
    }
  }
  co_return ServiceResult<void>();
}

AgentRegistry::AgentRegistry(ApprovalRepository& repository, StandingPermissionService& permissions)
    : repository_(repository), permissions_(permissions) {
  const auto& directory = repository.get_settings().directory;
  table_.set_incomplete(directory && directory->has_admin_roles());
  load_freeze_file();
}

void AgentRegistry::load_freeze_file() {
  if (freeze_file_.empty() || !exists(freeze_file_)) return;
  std::vector<FreezeState> states;
  if (const auto bytes = read_file(freeze_file_); !bytes || !deserialize(*bytes, states)) {
    return telemetry::log_notice(
        fmt::format("{} cannot be read; only the ledger's freezes apply", freeze_file_.string()));
  }
  for (const auto& state : states) table_.merge_state(state);
  saved_generation_ = table_.get_generation();
}

void AgentRegistry::save_freeze_file() {
  const std::uint64_t generation = table_.get_generation();
  if (freeze_file_.empty() || std::exchange(saved_generation_, generation) == generation) return;
  const auto states = *table_.get_states() | std::views::values | std::ranges::to<std::vector>();
  if (const auto written = write_file(freeze_file_, serialize(states)); !written) {
    telemetry::log_notice(written.error().message);
  }
}

void AgentRegistry::run_periodic_tasks() {
  const Instant now = repository_.get_steady_time();
  if (needs_synchronization_ || synchronized_restore_time_ != repository_.get_restore_time() ||
      (repository_.is_shared() && now >= next_poll_at_)) {
    repository_.spawn_task(synchronize_table());
  }
  if (!repository_.is_available()) return;
  if (applied_generation_ != table_.get_generation() && active_sweep_count_ == 0) {
    repository_.spawn_task(apply_table_change());
  }
  if (now >= next_removal_at_) {
    next_removal_at_ = now + std::chrono::hours(1);
    repository_.spawn_task(remove_inactive_agents());
  }
}

Task<> AgentRegistry::synchronize_table() {
  if (!repository_.is_open() || std::exchange(is_synchronizing_, true)) co_return;
  needs_synchronization_ = false;
  next_poll_at_ = repository_.get_steady_time() + freeze_poll_interval;
  synchronized_restore_time_ = repository_.get_restore_time();
  const auto synchronized = co_await load_and_repair_states();
  needs_synchronization_ |= !synchronized;
  is_synchronizing_ = false;
}

Task<ServiceResult<void>> AgentRegistry::load_and_repair_states() {
  const auto agents = co_await scan_agents(repository_, freeze_index);
  if (!agents) co_return std::unexpected(agents.error());
  std::map<AgentId, Time> stored_times;
  for (const auto& agent : *agents) {
    table_.merge_state(agent.freeze);
    stored_times[{agent.freeze.tenant, agent.freeze.name}] = agent.freeze.changed_at;
  }
  table_.set_incomplete(false);
  const auto states = table_.get_states();
  for (const auto& [id, state] : *states) {
    if (state.changed_at <= stored_times[id]) continue;
    if (auto stored = co_await store_agent(repository_, state); !stored) co_return stored;
    applied_generation_ = 0;  // a restore may have reopened approvals
  }
  co_return ServiceResult<void>();
}

// Completes a freeze that a crash or an outage interrupted, on any replica.
Task<> AgentRegistry::apply_table_change() {
  applied_generation_ = table_.get_generation();
  save_freeze_file();
  std::set<std::string> tenants;
  for (const auto& [id, state] : *table_.get_states()) tenants.insert(state.tenant);
  for (const auto& tenant : tenants) {
    if (!co_await void_revoked_approvals(tenant)) applied_generation_ = 0;
  }
  co_await permissions_.expire_permissions(repository_.get_time() + std::chrono::years(100));
}

Task<ServiceResult<std::int64_t>> AgentRegistry::void_revoked_approvals(std::string tenant) {
  ++active_sweep_count_;
  ServiceResult<std::int64_t> voided_count = 0;
  for (Scan scan = scan_unfinished_approvals(repository_, tenant);
       voided_count && scan.has_more();) {
    const auto approvals = co_await scan.read_approvals();
    if (!approvals) {
      voided_count = std::unexpected(approvals.error());
      break;
    }
    std::vector<Task<>> tasks;
    for (const auto& approval : *approvals) {
      if (!must_void_for_freeze(table_, approval->record)) continue;
      tasks.push_back(void_and_count(repository_, approval, voided_count));
    }
    co_await when_all(std::move(tasks));
  }
  --active_sweep_count_;
  co_return voided_count;
}

void AgentRegistry::handle_approval_change(const ApprovalPtr& approval) {
  if (!must_void_for_freeze(table_, approval->record)) return;
  repository_.post_task(repository_.update_until_committed(approval, make_freeze_mutator()));
}

Task<> AgentRegistry::record_activity(AgentId id, bool has_jwt) {
  const Time now = repository_.get_time();
  if (activities_.size() >= max_tracked_activities) activities_.clear();
  Activity& activity = activities_[id];
  activity.seen_at = now;
  if (!has_jwt || now < activity.stored_at + activity_store_interval) co_return;
  activity.stored_at = now;
  const FreezeState never_frozen{.tenant = std::get<0>(id), .name = std::get<1>(id)};
  if (!co_await store_agent(repository_, never_frozen, now)) activities_[id].stored_at = {};
}

Task<> AgentRegistry::remove_inactive_agents() {
  Scan scan = repository_.scan(
      {.due_by = repository_.get_time(), .kind = ledger::Kind::agent, .limit = agent_page_size});
  while (scan.has_more()) {
    const auto results = co_await scan.read_rows();
    if (!results || results->empty()) co_return;
    ledger::Transaction removal;
    for (const auto& result : *results) removal.writes.push_back({.before = result.row});
    std::ignore = co_await repository_.commit_transaction(std::move(removal));
  }
}

Task<ServiceResult<void>> AgentRegistry::collect_agents(std::string tenant, Summaries& agents) {
  const auto get_summary = [&](const std::string& name) -> AgentSummary& {
    return agents.try_emplace(name, FreezeState{.tenant = tenant, .name = name}).first->second;
  };
  const auto stored_agents = co_await scan_agents(repository_, get_agent_index_name(tenant));
  for (const auto& stored : stored_agents.value_or(std::vector<StoredAgent>())) {
    table_.merge_state(stored.freeze);
    get_summary(stored.freeze.name).last_seen_at = stored.last_seen_at;
  }
  if (const auto& directory = repository_.get_settings().directory) {
    for (const auto& name : directory->list_agent_names(tenant)) get_summary(name).has_key = true;
  }
  for (const auto& [id, state] : *table_.get_states()) {
    if (state.tenant == tenant) get_summary(state.name).freeze = state;
  }
  for (const auto& [id, activity] : activities_) {
    if (std::get<0>(id) != tenant) continue;
    Time& last_seen_at = get_summary(std::get<1>(id)).last_seen_at;
    last_seen_at = std::max(last_seen_at, activity.seen_at);
  }
  co_return stored_agents.transform([](const auto& /*agents*/) {});
}

Task<ServiceResult<std::vector<AgentSummary>>> AgentRegistry::list_agents(Principal admin) {
  Summaries agents;
  const auto collected = co_await collect_agents(admin.tenant, agents);
  if (!collected) co_return std::unexpected(collected.error());
  for (Scan scan = scan_unfinished_approvals(repository_, admin.tenant); scan.has_more();) {
    const auto approvals = co_await scan.read_approvals();
    if (!approvals) co_return std::unexpected(approvals.error());
    for (const auto& approval : *approvals) {
      const auto found = agents.find(approval->record.caller.actor);
      if (found != agents.end() && is_open(approval->record.status)) {
        ++found->second.open_approval_count;
      }
    }
  }
  co_return agents | std::views::values | std::ranges::to<std::vector>();
}

FreezeState AgentRegistry::build_state(const Principal& admin, const std::string& name,
                                       bool is_frozen) const {
  FreezeState state{admin.tenant, name, is_frozen, repository_.get_time(), admin.person};
  const auto states = table_.get_states();
  if (const auto current = states->find(AgentId(admin.tenant, name)); current != states->end()) {
    if (current->second.is_frozen == is_frozen) return current->second;
    state.changed_at = std::max(state.changed_at, current->second.changed_at + Duration(1));
  }
  JsonWriter out(state.audit_detail);
  out.begin_object().write_field("agent", name);
  if (!admin.tenant.empty()) out.write_field("tenant", admin.tenant);
  approval::write_principal(out, admin);
  out.end_object();
  return state;
}

Task<ServiceResult<AgentSummary>> AgentRegistry::freeze_agent(Principal admin, std::string name,
                                                              bool is_forced) {
  Summaries agents;
  const auto collected = co_await collect_agents(admin.tenant, agents);
  if (!is_forced && !agents.contains(name)) {
    co_return std::unexpected(collected ? make_unknown_agent_error(name, agents)
                                        : collected.error());
  }
  AgentSummary& agent = agents[name];
  if (collected) {
    const auto permissions =
        co_await permissions_.list_permissions(approval::make_tenant_auditor(admin.tenant));
    if (permissions) {
      agent.revoked_permission_count = std::ranges::count_if(
          *permissions, [&](const auto& permission) { return permission.caller.actor == name; });
    }
  }
  agent.freeze = build_state(admin, name, /*is_frozen=*/true);
  table_.merge_state(agent.freeze);
  save_freeze_file();
  ++active_sweep_count_;  // so that a background sweep does not falsify the count
  const auto stored = co_await store_agent(repository_, agent.freeze);
  --active_sweep_count_;
  if (!stored) {
    needs_synchronization_ = true;
    co_return std::unexpected(HttpError{
        503, "ledger_unavailable",
        "The ledger is unavailable. The agent is frozen on this replica only, which will store the "
        "freeze once the ledger is back. Repeat this request on every other replica."});
  }
  const auto voided_count = co_await void_revoked_approvals(admin.tenant);
  if (!voided_count) {
    co_return std::unexpected(HttpError{503, "ledger_unavailable",
                                        "The agent is frozen, but the ledger became unavailable. "
                                        "Its approvals will be voided once the ledger is back."});
  }
  agent.voided_approval_count = *voided_count;
  co_return agent;
}

Task<ServiceResult<AgentSummary>> AgentRegistry::unfreeze_agent(Principal admin, std::string name) {
  Summaries agents;
  const auto collected = co_await collect_agents(admin.tenant, agents);
  if (!collected) co_return std::unexpected(collected.error());
  if (!agents.contains(name)) co_return std::unexpected(make_unknown_agent_error(name, agents));
  AgentSummary& agent = agents[name];
  if (!agent.freeze.is_frozen) co_return agent;
  agent.freeze = build_state(admin, name, /*is_frozen=*/false);
  if (const auto stored = co_await store_agent(repository_, agent.freeze); !stored) {
    needs_synchronization_ = true;  // the commit may have succeeded
    co_return std::unexpected(stored.error());
  }
  table_.merge_state(agent.freeze);
  save_freeze_file();
  co_return agent;
}

}  // namespace holdpoint::approvals
