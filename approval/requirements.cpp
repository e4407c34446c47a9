#include "approval/requirements.hpp"

#include <algorithm>

#include "policy/base/serialization.hpp"

namespace holdpoint::approval {
namespace {

std::vector<std::string> sort_unique(std::vector<std::string> names) {
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

}  // namespace

std::string serialize_binding(const ApprovalRequirements& requirements) {
  const StandingLimit standing = requirements.standing.value_or(StandingLimit{});
  return serialize(sort_unique(requirements.approvers), requirements.quorum, requirements.relayed,
                   sort_unique(requirements.relayers), standing.uses, standing.duration,
                   requirements.base_url, requirements.revision);
}

bool allows_requester_approval(const ApprovalRequirements& requirements) {
  return std::ranges::find(requirements.approvers, "requester") != requirements.approvers.end();
}

std::vector<std::string> get_approver_roles(const ApprovalRequirements& requirements) {
  constexpr std::string_view prefix = "role:";
  std::vector<std::string> roles;
  for (const auto& approver : requirements.approvers) {
    if (approver.starts_with(prefix)) roles.push_back(approver.substr(prefix.size()));
  }
  return sort_unique(std::move(roles));
}

}  // namespace holdpoint::approval
