#include "approval/access.hpp"

#include <algorithm>

#include "policy/base/serialization.hpp"

namespace holdpoint::approval {
namespace {

using Kind = Principal::Kind;

bool has_approver_role(const Principal& principal, const Principal& caller,
                       const ApprovalRequirements& requirements) {
  // Separation of duties: a role never lets a person approve a call that they requested.
  if (principal.kind != Kind::person || principal.tenant != caller.tenant ||
      principal.person == caller.person) {
    return false;
  }
  return std::ranges::any_of(principal.roles, [&](const std::string& role) {
    return std::ranges::find(requirements.approvers, "role:" + role) !=
           requirements.approvers.end();
  });
}

std::string build_visibility_scope(char kind, const std::string& tenant, const std::string& name) {
  return serialize(kind, tenant, name);
}

std::string get_own_visibility_scope(const Principal& principal) {
  return principal.person.empty() ? build_visibility_scope('a', principal.tenant, principal.actor)
                                  : build_visibility_scope('p', principal.tenant, principal.person);
}

}  // namespace

bool is_caller(const Principal& principal, const Principal& caller) {
  return principal.kind == Kind::agent && principal.tenant == caller.tenant &&
         principal.actor == caller.actor && principal.person == caller.person;
}

bool is_requester(const Principal& principal, const Principal& caller) {
  return principal.kind != Kind::agent && principal.tenant == caller.tenant &&
         !principal.person.empty() && principal.person == caller.person;
}

bool can_view(const Principal& principal, const Principal& caller,
              const ApprovalRequirements& requirements) {
  return is_caller(principal, caller) || is_requester(principal, caller) ||
         has_approver_role(principal, caller, requirements) ||
         (principal.kind == Kind::person && principal.auditor && principal.tenant == caller.tenant);
}

std::optional<HttpError> check_decision_permission(const Principal& principal,
                                                   const Principal& caller,
                                                   const ApprovalRequirements& requirements) {
  if (!can_view(principal, caller, requirements)) return make_not_found_error();
  if (has_approver_role(principal, caller, requirements)) return std::nullopt;
  if (allows_requester_approval(requirements) && is_requester(principal, caller))
    return std::nullopt;
  if (allows_requester_approval(requirements) && is_caller(principal, caller) &&
      !caller.person.empty()) {
    if (requirements.relayed &&
        std::ranges::find(requirements.relayers, principal.actor) != requirements.relayers.end()) {
      return std::nullopt;
    }
    return HttpError{403, "approval_direct_only",
                     "A person must decide this approval with their own credential. This agent may "
                     "not relay the decision."};
  }
  return HttpError{403, "not_an_approver", "You are not one of this approval's approvers."};
}

// A principal with no `via` is one that the gateway assumes on an agent's behalf.
bool can_read_lookups(const Principal& principal, const Principal& caller,
                      const ApprovalRequirements& requirements) {
  return principal.kind != Kind::agent && !principal.via.empty() &&
         can_view(principal, caller, requirements) &&
         (principal.auditor || !check_decision_permission(principal, caller, requirements));
}

bool has_approver(const Principal& caller, const ApprovalRequirements& requirements) {
  return !get_approver_roles(requirements).empty() ||
         (allows_requester_approval(requirements) && !caller.person.empty() &&
          requirements.quorum == 1);
}

std::vector<std::string> get_call_visibility_scopes(const Principal& caller,
                                                    const ApprovalRequirements& requirements) {
  std::vector<std::string> names;
  names.reserve(2 + requirements.approvers.size());
  names.push_back(get_own_visibility_scope(caller));
  names.push_back(build_visibility_scope('t', caller.tenant, {}));
  for (const auto& role : get_approver_roles(requirements)) {
    names.push_back(build_visibility_scope('r', caller.tenant, role));
  }
  return names;
}

std::vector<std::string> get_reader_visibility_scopes(const Principal& reader) {
  if (reader.kind != Kind::person) return {get_own_visibility_scope(reader)};
  if (reader.auditor) return {build_visibility_scope('t', reader.tenant, {})};
  std::vector<std::string> names{get_own_visibility_scope(reader)};
  for (const auto& role : reader.roles)
    names.push_back(build_visibility_scope('r', reader.tenant, role));
  return names;
}

}  // namespace holdpoint::approval
