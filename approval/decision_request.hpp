#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "approval/requirements.hpp"

namespace holdpoint::approval {

inline constexpr std::size_t max_comment_bytes = 4000;

// The body of a decision request. Missing members are empty.
struct DecisionRequest {
  bool approve = false;
  std::string grant, digest, comment;
  std::optional<StandingLimit> standing;
  std::string when;     // the conditions of `standing` as a JSON array; empty selects the proposal
  std::string changes;  // a JSON object, if this rejection requests changes
};

// The value of `decision` in the HTTP API.
inline std::string_view get_decision_name(const DecisionRequest& request) {
  if (request.approve) return "approve";
  return request.changes.empty() ? "reject" : "request_changes";
}

// A person's finding on an unknown outcome.
struct Resolution {
  bool sent = false;
  std::string comment;
};

}  // namespace holdpoint::approval
