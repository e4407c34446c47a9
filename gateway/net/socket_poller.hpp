#pragma once

#include <sys/epoll.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <span>

#include "gateway/net/socket.hpp"

namespace holdpoint {

// Level-triggered readiness for one loop's sockets: an epoll descriptor that Asio waits on.
// Asio's own socket operations call recv() before each wait, which would add one failing system
// call to every HTTP message.
class SocketPoller {
 public:
  explicit SocketPoller(boost::asio::io_context& context);

  // Replaces the watcher's epoll event mask. Returns false if the kernel refuses.
  bool update_events(SocketWatcher& watcher, std::uint32_t events);

 private:
  friend class BatchYield;

  void wait_for_events();
  void poll_sockets();
  void dispatch_events();
  void resume_yielded_tasks();

  boost::asio::posix::basic_stream_descriptor<boost::asio::io_context::executor_type> epoll_;
  std::array<epoll_event, 256> events_{};
  std::span<epoll_event> undispatched_;  // the part of `events_` that may still be dispatched
  boost::intrusive::list<BatchYield, boost::intrusive::constant_time_size<false>> yielded_tasks_;
  bool is_in_batch_ = false;
};

}  // namespace holdpoint
