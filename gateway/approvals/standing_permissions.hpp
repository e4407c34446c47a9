#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gateway/approvals/approval_repository.hpp"
#include "gateway/approvals/prepared_call.hpp"
#include "gateway/approvals/replica_registry.hpp"
#include "gateway/approvals/upstream_client.hpp"

namespace holdpoint::approvals {

// Grants, uses, lists and ends standing permissions.
class StandingPermissionService {
 public:
  using Permission = approval::StandingPermission;

  StandingPermissionService(ApprovalRepository& repository, const ReplicaRegistry& replicas,
                            UpstreamClient& client)
      : repository_(repository), replicas_(replicas), client_(client) {}

  // Finds the permission for calls with this Record::standing_scope.
  static ledger::Lookup make_scope_lookup(std::string scope) {
    return {.kind = ledger::Kind::standing, .key = std::move(scope)};
  }

  // Adds to `mutation` the effect of `decision` on the permission in the scope of `approval`: a
  // grant replaces it, and a rejection ends it.
  Task<ServiceResult<void>> apply_decision(const Approval& approval,
                                           const approval::Decide& decision, Mutation& mutation);

  // Clears `stored` unless `call` satisfies the conditions of the permission in it.
  Task<> discard_unless_satisfied(ledger::LookupResult& stored, const PreparedCall& call);

  // If the permission in `stored` covers the new call in `mutation`, parks the call as approved,
  // spends one use and returns true. Call discard_unless_satisfied() first.
  [[nodiscard]] bool try_use_permission(Mutation& mutation, const ledger::LookupResult& stored,
                                        std::optional<Time> not_after) const;

  Task<ServiceResult<std::vector<Permission>>> list_permissions(approval::Principal reader);
  Task<ServiceResult<Permission>> revoke_permission(approval::Principal principal, std::string id);

  // Among the permissions that expire by `expires_by`, removes those that have expired, or whose
  // rule, agent or granter has changed. Removal ensures that a revert does not restore them.
  Task<> expire_permissions(Time expires_by);

 private:
  Task<ServiceResult<std::string>> select_conditions(const Approval& approval,
                                                     const std::string& requested_when);
  void grant_permission(Mutation& mutation, const approval::Decide& decision, std::string when,
                        const ledger::LookupResult& previous) const;
  [[nodiscard]] bool is_authorized(const Permission& permission) const;
  [[nodiscard]] bool is_active(const Permission& permission) const;
  Task<ServiceResult<Permission>> try_revoke(const approval::Principal& principal,
                                             const std::string& id);
  Task<> remove_lapsed_permission(Permission permission, ledger::RowPtr row);

  ApprovalRepository& repository_;
  const ReplicaRegistry& replicas_;
  UpstreamClient& client_;
};

}  // namespace holdpoint::approvals
