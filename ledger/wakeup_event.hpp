#pragma once

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>

#include "policy/base/check.hpp"
#include "policy/base/time.hpp"

namespace holdpoint::ledger {

// Wakes a thread that also waits for a socket, which a condition variable cannot do.
class WakeupEvent {
 public:
  WakeupEvent() { HOLDPOINT_CHECK(event_fd_ >= 0); }
  ~WakeupEvent() { ::close(event_fd_); }
  WakeupEvent(const WakeupEvent&) = delete;
  WakeupEvent& operator=(const WakeupEvent&) = delete;

  void notify() const { ::eventfd_write(event_fd_, 1); }

  // Returns after notify(), when `socket` is readable, or after `timeout`. `socket` may be -1.
  void wait(int socket, Duration timeout) const {
    std::array<pollfd, 2> descriptors{{{event_fd_, POLLIN, 0}, {socket, POLLIN, 0}}};
    ::poll(descriptors.data(), descriptors.size(), static_cast<int>(timeout.count()));
    eventfd_t notification_count = 0;
    if (descriptors[0].revents != 0) ::eventfd_read(event_fd_, &notification_count);
  }

 private:
  int event_fd_ = ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
};

}  // namespace holdpoint::ledger
