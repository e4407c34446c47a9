#pragma once

#include <cstdint>
#include <string>

#include "policy/base/http_error.hpp"

namespace holdpoint::approval {

inline HttpError make_not_found_error() {
  return {404, "approval_not_found", "There is no such approval, or you may not see it."};
}

inline HttpError make_ledger_unavailable_error() {
  return {503, "ledger_unavailable", "The gateway cannot reach its ledger. Try again shortly."};
}

inline HttpError make_corrupt_record_error() {
  return {409, "approval_stale",
          "The stored approval was altered outside the gateway, and will never be sent."};
}

inline HttpError make_too_many_pending_error(std::int64_t max_pending) {
  return {429, "too_many_pending",
          "This call was not sent or parked: " + std::to_string(max_pending) +
              " of this agent's calls are waiting for approval already, which is "
              "limits.pending_per_caller. Wait, or withdraw some."};
}

}  // namespace holdpoint::approval
