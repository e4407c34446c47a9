#include "gateway/telemetry/notice.hpp"

#include <poll.h>
#include <unistd.h>

#include <cstdio>

#include "policy/base/printable.hpp"
#include "policy/base/time.hpp"

namespace holdpoint::telemetry {

void log_notice(std::string_view message) {
  std::string line = format_time(std::chrono::floor<Duration>(std::chrono::system_clock::now()));
  line += ' ' + escape_unprintable(message) + '\n';
  // A full pipe must not block the calling thread.
  constexpr int timeout_ms = 100;
  pollfd output{.fd = STDERR_FILENO, .events = POLLOUT};
  if (::poll(&output, 1, timeout_ms) == 0) return;
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace holdpoint::telemetry
