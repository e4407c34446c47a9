#pragma once

#include <array>
#include <string_view>

namespace holdpoint::approval {

inline constexpr auto audit_event_types =
    std::to_array<std::string_view>({"agent_frozen",     "agent_unfrozen",
                                     "approved",         "changes_requested",
                                     "decision_refused", "deferred",
                                     "erased",           "expired",
                                     "failed",           "key_added",
                                     "key_changed",      "key_removed",
                                     "parked",           "rejected",
                                     "reloaded",         "removed",
                                     "resolved",         "restored",
                                     "revised",          "roles_changed",
                                     "sending",          "sent",
                                     "standing_ended",   "standing_granted",
                                     "standing_lapsed",  "standing_revoked",
                                     "standing_spent",   "standing_used",
                                     "started",          "unknown",
                                     "voided",           "voted",
                                     "withdrawn"});

}  // namespace holdpoint::approval
