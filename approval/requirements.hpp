#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "policy/base/time.hpp"

namespace holdpoint::approval {

enum class Priority : std::uint8_t { high, normal, low };

// The number of calls and the duration that a standing permission covers.
struct StandingLimit {
  std::int64_t uses = 0;
  Duration duration{};
  bool operator==(const StandingLimit&) const = default;
};

// The policy's requirements for one gated call.
struct ApprovalRequirements {
  // These bind the approval: if one changes before the send, it is void.
  std::vector<std::string> approvers;  // "requester" and "role:x"
  int quorum = 1;
  bool relayed = false;
  std::vector<std::string> relayers;
  std::optional<StandingLimit> standing;  // the maximum that an approver may grant
  std::string base_url, revision;

  int rule = 0;
  Priority priority = Priority::normal;
  Duration timeout = std::chrono::seconds(900);
  std::string idempotency_header;
  // Changes whenever the rule does. Needed only with `standing`.
  std::string rule_hash;

  bool operator==(const ApprovalRequirements&) const = default;
};

// Two requirements have equal bindings exactly when a decision under one is valid under the other.
std::string serialize_binding(const ApprovalRequirements& requirements);

bool allows_requester_approval(const ApprovalRequirements& requirements);
std::vector<std::string> get_approver_roles(const ApprovalRequirements& requirements);

}  // namespace holdpoint::approval
