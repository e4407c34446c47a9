#pragma once

#include <string>

#include "approval/record.hpp"

namespace holdpoint::approval {

// Approves later calls with the same scope as an approved call. Only `when` limits their bodies.
struct StandingPermission {
  std::string id;
  std::string approval_id;  // the approval that granted it
  Principal caller, granter;
  std::string api, method, path, operation_id;
  std::string scope;
  ApprovalRequirements requirements;
  std::int64_t uses_left = 0;
  Time created_at, expires_at;
  std::string header_hash, query_hash;  // as in Record; empty if the call predates them
  std::string when;                     // the conditions as a JSON array; empty if there are none
  // `when` is the proposal, so a call may not add a field to those it limits.
  bool is_proposed = false;
  bool operator==(const StandingPermission&) const = default;
};

StandingPermission create_standing_permission(std::string id, const Record& approved,
                                              const Principal& granter, const StandingLimit& limit,
                                              Time now);

// It never covers a call that repeats an earlier one. `when` is not evaluated here.
bool covers_call(const StandingPermission& standing, const Record& call, Time now);

// {standing_id, approval_id, api, method, path, operation_id, rule, requester, agent, granted_by,
// uses_left, when, created_at, expires_at}
std::string to_json(const StandingPermission& standing);

}  // namespace holdpoint::approval
