#pragma once

#include <optional>
#include <string>
#include <vector>

#include "approval/errors.hpp"
#include "approval/principal.hpp"
#include "approval/requirements.hpp"

// Authorization: who may view and decide a call that `caller` made under `requirements`.
namespace holdpoint::approval {

bool is_caller(const Principal& principal, const Principal& caller);
// Whether `principal` is the person that `caller` acts for, directly or through a frontend.
bool is_requester(const Principal& principal, const Principal& caller);

// Returns a principal that can view every call of `tenant`, for the gateway's own scans.
inline Principal make_tenant_auditor(const std::string& tenant) {
  return {.kind = Principal::Kind::person, .tenant = tenant, .auditor = true};
}

bool can_view(const Principal& principal, const Principal& caller,
              const ApprovalRequirements& requirements);
// Whether `principal` may see the values that were looked up for the call. An agent never may.
bool can_read_lookups(const Principal& principal, const Principal& caller,
                      const ApprovalRequirements& requirements);

// Returns nothing if `principal` may decide.
std::optional<HttpError> check_decision_permission(const Principal& principal,
                                                   const Principal& caller,
                                                   const ApprovalRequirements& requirements);

// False if nobody could ever approve the call.
bool has_approver(const Principal& caller, const ApprovalRequirements& requirements);

// The scopes under which a call is indexed, and those that a reader scans. A reader who can view a
// call shares a scope with it, but sharing one does not replace can_view().
std::vector<std::string> get_call_visibility_scopes(const Principal& caller,
                                                    const ApprovalRequirements& requirements);
std::vector<std::string> get_reader_visibility_scopes(const Principal& reader);

}  // namespace holdpoint::approval
