#include "gateway/runtime/signals.hpp"

#include <semaphore.h>

#include <atomic>
#include <cerrno>
#include <csignal>

namespace holdpoint::runtime {
namespace {

sem_t signalled;
std::atomic<bool> reload_requested = false, stop_requested = false;

void handle_signal(int number) {
  const int saved = errno;
  (number == SIGHUP ? reload_requested : stop_requested) = true;
  sem_post(&signalled);
  errno = saved;
}

}  // namespace

void install_signal_handlers() {
  sem_init(&signalled, 0, 0);
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) std::signal(number, handle_signal);
  std::signal(SIGPIPE, SIG_IGN);
}

Signal await_signal(Duration limit) {
  const std::chrono::nanoseconds until =
      std::chrono::steady_clock::now().time_since_epoch() + limit;
  const timespec deadline{until / std::chrono::seconds(1),
                          (until % std::chrono::seconds(1)).count()};
  sem_clockwait(&signalled, CLOCK_MONOTONIC, &deadline);
  if (stop_requested.exchange(false)) return Signal::stop;
  return reload_requested.exchange(false) ? Signal::reload : Signal::none;
}

}  // namespace holdpoint::runtime
