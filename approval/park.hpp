#pragma once

#include <string>
#include <string_view>

#include "approval/standing.hpp"
#include "approval/transition.hpp"

namespace holdpoint::approval {

inline constexpr std::size_t salt_bytes = 16, grant_bytes = 32;

// 64 hex digits, over the record's salt, its API and base URL, and the encoded request.
std::string compute_digest(const Record& record, std::string_view encoded_request);

// The first transition of a record whose call, requirements, secrets and keys are set.
Transition park_call(Record& record, std::optional<Time> not_after,
                     const TransitionContext& context);

// Like park_call(), for a call that `standing` covers: approves it and spends one use.
Transition park_under_permission(StandingPermission& standing, Record& record,
                                 std::optional<Time> not_after, const TransitionContext& context);

}  // namespace holdpoint::approval
