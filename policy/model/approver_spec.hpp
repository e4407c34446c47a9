#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace holdpoint::policy {

enum class DecideWith : std::uint8_t { direct, relayed };
enum class Priority : std::uint8_t { high, normal, low };

// The upper limits of a standing permission that an approver may grant.
struct StandingLimits {
  std::int64_t max_uses = 0;
  std::chrono::seconds max_time{};
  bool operator==(const StandingLimits&) const = default;
};

// Who decides a gated call. The lists are sorted and deduplicated, so == is semantic equality.
struct ApproverSpec {
  std::vector<std::string> approvers;  // `requester` and `role:NAME`
  DecideWith decide_with = DecideWith::direct;
  std::vector<std::string> relayers;
  int quorum = 1;
  std::optional<StandingLimits> standing;
  bool operator==(const ApproverSpec&) const = default;
};

}  // namespace holdpoint::policy
