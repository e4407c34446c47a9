#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace holdpoint {

using Duration = std::chrono::milliseconds;
using Time = std::chrono::sys_time<Duration>;
using Instant = std::chrono::steady_clock::time_point;

// RFC 3339 in UTC, such as 2027-01-02T14:03:08.250Z.
std::string format_time(Time time);
// RFC 3339 with any offset.
std::optional<Time> parse_time(std::string_view text);

}  // namespace holdpoint
