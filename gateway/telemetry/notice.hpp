#pragma once

#include <string_view>

namespace holdpoint::telemetry {

// Writes one timestamped line to standard error, with unprintable characters escaped. Thread-safe.
// `message` must contain no secret. The line is dropped if standard error stays full for 100 ms.
void log_notice(std::string_view message);

}  // namespace holdpoint::telemetry
