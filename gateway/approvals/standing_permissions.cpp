#include "gateway/approvals/standing_permissions.hpp"

#include <algorithm>

#include "approval/access.hpp"
#include "approval/park.hpp"
#include "approval/serialization.hpp"
#include "gateway/approvals/request_inspection.hpp"
#include "gateway/identity/directory.hpp"
#include "policy/base/encoding.hpp"
#include "policy/evaluation/call_conditions.hpp"

namespace holdpoint::approvals {
namespace {

constexpr std::size_t max_listed_permissions = 1000;

std::optional<approval::StandingPermission> decode_permission(const ledger::LookupResult& stored) {
  return stored.row ? approval::decode_standing(stored.row->header) : std::nullopt;
}

// The event's subject is the approval that granted the permission, so its timeline shows the event.
ledger::Event build_permission_event(std::string type,
                                     const approval::StandingPermission& permission,
                                     const approval::Principal* principal,
                                     const approval::TransitionContext& context,
                                     std::string_view rejected_id = {}) {
  ledger::Event event{permission.approval_id, std::move(type), context.now};
  JsonWriter out(event.detail);
  out.begin_object().write_field("api", permission.api).write_field("policy", context.policy_hash);
  if (!permission.caller.tenant.empty()) out.write_field("tenant", permission.caller.tenant);
  out.write_field("standing_id", permission.id).write_field("uses_left", permission.uses_left);
  out.write_field("expires_at", format_time(permission.expires_at));
  if (event.type == "standing_granted")
    out.write_key("when").write_raw(permission.when.empty() ? "[]" : permission.when);
  if (!rejected_id.empty()) out.write_field("rejected", rejected_id);
  if (principal != nullptr) approval::write_principal(out, *principal);
  out.end_object();
  return event;
}

// Replaces `row` with `after`, or removes it. The event pins the row's version: without it, the
// ledger would accept an older copy that has uses left.
void add_permission_write(ledger::Transaction& transaction, ledger::RowPtr row,
                          std::optional<ledger::Row> after, Time now) {
  transaction.events.push_back({row->id, after ? "standing_spent" : "standing_ended", now, "{}"});
  transaction.writes.push_back({.before = std::move(row), .after = std::move(after)});
}

ledger::Transaction build_permission_removal(ledger::RowPtr row, ledger::Event event) {
  ledger::Transaction transaction{.events = {event}};
  add_permission_write(transaction, std::move(row), std::nullopt, event.at);
  return transaction;
}

}  // namespace

Task<ServiceResult<void>> StandingPermissionService::apply_decision(
    const Approval& approval, const approval::Decide& decision, Mutation& mutation) {
  const approval::Record& record = approval.record;
  const approval::DecisionRequest& request = decision.request;
  if (record.standing_scope.empty() || (request.approve && !request.standing)) co_return {};
  const auto previous = co_await repository_.read_row(make_scope_lookup(record.standing_scope));
  if (!previous) co_return std::unexpected(previous.error());
  if (request.approve) {
    auto when = co_await select_conditions(approval, request.when);
    if (!when) co_return std::unexpected(std::move(when.error()));
    grant_permission(mutation, decision, std::move(*when), *previous);
  } else if (const auto permission = decode_permission(*previous)) {
    const auto context = repository_.build_context();
    mutation.transaction.events.push_back(
        build_permission_event("standing_revoked", *permission, &decision.by, context, record.id));
    add_permission_write(mutation.transaction, previous->row, std::nullopt, context.now);
  }
  co_return {};
}

// Returns the conditions to store, which are empty if any body is permitted.
Task<ServiceResult<std::string>> StandingPermissionService::select_conditions(
    const Approval& approval, const std::string& requested_when) {
  const std::string& when = requested_when.empty() ? approval.record.proposed_when : requested_when;
  if (when.empty()) {
    co_return std::unexpected(HttpError{
        422, "conditions_required",
        "No conditions can be proposed for this call, because a field is masked or the body is too "
        "large or unstructured. Give `when`; an empty array permits any body."});
  }
  if (when == "[]") co_return std::string();
  if (requested_when.empty()) co_return when;
  ServiceResult<std::string> result = std::unexpected(make_call_unreadable_error());
  const CallInspection inspection = [&](const policy::Api& api, const policy::Call& call) {
    result = when;
    if (const auto validated = policy::validate_when(api, call, when); !validated)
      result =
          std::unexpected(HttpError{422, "conditions_invalid", validated.error().message + "."});
  };
  co_await inspect_stored_call(repository_, client_, approval.record,
                               approval.get_blob(ledger::Slot::request), inspection);
  co_return result;
}

Task<> StandingPermissionService::discard_unless_satisfied(ledger::LookupResult& stored,
                                                           const PreparedCall& call) {
  const auto permission = decode_permission(stored);
  if (permission && permission->is_proposed &&
      !policy::has_proposed_tests(permission->when, call.record.proposed_when)) {
    stored = {};
    co_return;
  }
  if (!permission || permission->when.empty()) co_return;
  bool is_satisfied = false;
  const CallInspection inspection = [&](const policy::Api& api, const policy::Call& later_call) {
    is_satisfied =
        policy::satisfies_when(api, later_call, permission->when, permission->is_proposed);
  };
  co_await inspect_stored_call(repository_, client_, call.record, call.request, inspection);
  if (!is_satisfied) stored = {};
}

void StandingPermissionService::grant_permission(Mutation& mutation,
                                                 const approval::Decide& decision, std::string when,
                                                 const ledger::LookupResult& previous) const {
  const auto context = repository_.build_context();
  approval::Principal granter = decision.by;
  if (const auto& directory = repository_.get_settings().directory)
    directory->remove_listed_roles(granter);
  auto permission = approval::create_standing_permission(
      generate_row_id(), mutation.after->record, granter, *decision.request.standing, context.now);
  permission.is_proposed =
      decision.request.when.empty() ||
      (!when.empty() && policy::has_proposed_tests(when, mutation.after->record.proposed_when));
  permission.when = std::move(when);
  ledger::Transaction& transaction = mutation.transaction;
  transaction.writes.push_back({.after = IndexKeyBuilder::build_row(permission)});
  if (previous.row || previous.corrupt) {
    transaction.writes.back().key_transfers.push_back({permission.scope, previous.id});
  }
  if (previous.row) add_permission_write(transaction, previous.row, std::nullopt, context.now);
  transaction.events.push_back(
      build_permission_event("standing_granted", permission, &decision.by, context));
}

bool StandingPermissionService::try_use_permission(Mutation& mutation,
                                                   const ledger::LookupResult& stored,
                                                   std::optional<Time> not_after) const {
  auto permission = decode_permission(stored);
  approval::Record& record = mutation.after->record;
  if (!permission || !covers_call(*permission, record, repository_.get_time()) ||
      !is_authorized(*permission))
    return false;
  const auto context = repository_.build_context();
  mutation.transition = approval::park_under_permission(*permission, record, not_after, context);
  std::optional<ledger::Row> after;
  if (permission->uses_left > 0) after = IndexKeyBuilder::build_row(*permission);
  add_permission_write(mutation.transaction, stored.row, std::move(after), context.now);
  return true;
}

bool StandingPermissionService::is_authorized(const Permission& permission) const {
  if (repository_.get_freeze_table().is_revoked(permission.caller, permission.created_at))
    return false;
  // A restore can undo its revocation or its uses.
  if (permission.created_at < repository_.get_restore_time()) return false;
  const auto& directory = repository_.get_settings().directory;
  if (!directory) return true;
  const auto granter = directory->refresh_principal(permission.granter, permission.api);
  return granter && directory->is_caller_current(permission.caller, permission.api) &&
         !approval::check_decision_permission(*granter, permission.caller, permission.requirements);
}

bool StandingPermissionService::is_active(const Permission& permission) const {
  if (repository_.get_time() >= permission.expires_at ||
      repository_.get_freeze_table().is_revoked(permission.caller, permission.created_at)) {
    return false;
  }
  if (!is_authorized(permission)) {
    // Another replica may have keys and people that this one has not loaded yet.
    return permission.created_at > replicas_.get_revocation_cutoff() &&
           permission.created_at >= repository_.get_restore_time();
  }
  if (!replicas_.has_current_policy(permission.api)) return true;
  const auto& apis = repository_.get_settings().apis;
  const auto api = apis.find(permission.api);
  return api != apis.end() &&
         std::ranges::contains(api->second.rule_hashes, permission.requirements.rule_hash);
}

Task<ServiceResult<std::vector<approval::StandingPermission>>>
StandingPermissionService::list_permissions(approval::Principal reader) {
  ledger::Query query{.kind = ledger::Kind::standing, .limit = max_listed_permissions};
  for (const auto& scope : approval::get_reader_visibility_scopes(reader)) {
    query.indexes.push_back(
        IndexKeyBuilder::get_index_name(IndexKeyBuilder::IndexKind::standing, scope));
  }
  Scan scan = repository_.scan(std::move(query));
  const auto rows = co_await scan.read_rows();
  if (!rows) co_return std::unexpected(rows.error());
  std::vector<Permission> permissions;
  for (const auto& stored : *rows) {
    auto permission = decode_permission(stored);
    if (permission && is_active(*permission) &&
        approval::can_view(reader, permission->caller, permission->requirements)) {
      permissions.push_back(std::move(*permission));
    }
  }
  co_return permissions;
}

Task<ServiceResult<approval::StandingPermission>> StandingPermissionService::revoke_permission(
    approval::Principal principal, std::string id) {
  co_return co_await retry_on_conflict([&] { return try_revoke(principal, id); });
}

Task<ServiceResult<approval::StandingPermission>> StandingPermissionService::try_revoke(
    const approval::Principal& principal, const std::string& id) {
  const auto stored = co_await repository_.read_row({.kind = ledger::Kind::standing, .id = id});
  if (!stored) co_return std::unexpected(stored.error());
  auto permission = decode_permission(*stored);
  if (!permission || !approval::can_view(principal, permission->caller, permission->requirements)) {
    co_return std::unexpected(HttpError{
        404, "standing_not_found", "There is no such standing permission, or you may not see it."});
  }
  // Revocation only reduces access, so the caller and the requester need no approver role.
  const approval::Principal& caller = permission->caller;
  if (!approval::is_caller(principal, caller) && !approval::is_requester(principal, caller)) {
    auto error = approval::check_decision_permission(principal, caller, permission->requirements);
    if (error) co_return std::unexpected(std::move(*error));
  }
  const auto committed = co_await repository_.commit_transaction(build_permission_removal(
      stored->row, build_permission_event("standing_revoked", *permission, &principal,
                                          repository_.build_context())));
  if (!committed) co_return std::unexpected(committed.error());
  co_return std::move(*permission);
}

Task<> StandingPermissionService::expire_permissions(Time expires_by) {
  Scan scan = repository_.scan({.due_by = expires_by, .kind = ledger::Kind::standing});
  while (scan.has_more()) {
    const auto rows = co_await scan.read_rows();
    if (!rows) co_return;
    for (const auto& stored : *rows) {
      auto permission = decode_permission(stored);
      if (!permission || is_active(*permission)) continue;
      repository_.spawn_task(remove_lapsed_permission(std::move(*permission), stored.row));
    }
  }
}

Task<> StandingPermissionService::remove_lapsed_permission(Permission permission,
                                                           ledger::RowPtr row) {
  auto event =
      build_permission_event("standing_lapsed", permission, nullptr, repository_.build_context());
  std::ignore = co_await repository_.commit_transaction(
      build_permission_removal(std::move(row), std::move(event)));
}

}  // namespace holdpoint::approvals
