#pragma once

#include <chrono>

#include "policy/base/time.hpp"

// The fixed durations of the approval state machine.
namespace holdpoint::approval::periods {

// The minimum time from approval to the send deadline.
inline constexpr Duration min_send_window = std::chrono::seconds(60);
// The deciding replica sends at once. The others wait this long.
inline constexpr Duration failover_delay = std::chrono::seconds(1);
inline constexpr Duration initial_retry_delay = std::chrono::milliseconds(250);
inline constexpr Duration max_retry_delay = std::chrono::seconds(16);
// Counted from the claim whose outcome is unknown.
inline constexpr Duration resend_window = std::chrono::hours(1);

// Counted from `ended_at`: for identical calls, and for calls with the same key or Holdpoint-Call.
inline constexpr Duration identical_call_window = std::chrono::hours(1);
inline constexpr Duration idempotency_key_window = std::chrono::hours(24);
// Counted from `delivered_at`.
inline constexpr Duration retryable_error_window = std::chrono::seconds(60);
inline constexpr Duration rejection_window = std::chrono::minutes(10);
// How long an identical call waits for a delivery in progress to be confirmed.
inline constexpr Duration delivery_timeout = std::chrono::seconds(1);

// How long held calls leave an outcome to a newer one that is held on another replica.
inline constexpr Duration newest_waiter_delay = std::chrono::milliseconds(250);

// A record that is open or can match a new call is due within this time.
inline constexpr Duration max_active_duration = std::chrono::hours(50);

}  // namespace holdpoint::approval::periods
