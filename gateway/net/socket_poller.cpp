#include "gateway/net/socket_poller.hpp"

#include "gateway/net/event_loop.hpp"

namespace holdpoint {

SocketPoller::SocketPoller(boost::asio::io_context& context)
    : epoll_(context.get_executor(), ::epoll_create1(EPOLL_CLOEXEC)) {
  wait_for_events();
}

void SocketPoller::wait_for_events() {
  epoll_.async_wait(boost::asio::posix::descriptor_base::wait_read,
                    [this](const boost::system::error_code& cancelled) {
                      if (cancelled) return;
                      // Also after an exception. Undispatched events are reported again.
                      try {
                        poll_sockets();
                      } catch (const std::bad_alloc&) {
                        resume_yielded_tasks();
                        wait_for_events();
                        throw;
                      }
                      wait_for_events();
                    });
}

// Each return to Asio costs two system calls, so this polls again until no socket is ready. The
// limit bounds the delay of timers and posted functions.
void SocketPoller::poll_sockets() {
  for (std::span<epoll_event> space = events_; !space.empty();) {
    const int count =
        ::epoll_wait(epoll_.native_handle(), space.data(), static_cast<int>(space.size()), 0);
    if (count <= 0) return;
    undispatched_ = space.first(static_cast<std::size_t>(count));
    space = space.subspan(undispatched_.size());
    is_in_batch_ = count > 1;
    dispatch_events();
    resume_yielded_tasks();
  }
}

void SocketPoller::resume_yielded_tasks() {
  while (!yielded_tasks_.empty()) {
    const std::coroutine_handle<> task = yielded_tasks_.front().task_;
    yielded_tasks_.pop_front();
    task.resume();
  }
  is_in_batch_ = false;
}

bool BatchYield::await_ready() const { return !poller_.is_in_batch_; }

void BatchYield::await_suspend(std::coroutine_handle<> task) {
  task_ = task;
  poller_.yielded_tasks_.push_back(*this);
}

void SocketPoller::dispatch_events() {
  for (; !undispatched_.empty(); undispatched_ = undispatched_.subspan(1)) {
    const epoll_event& event = undispatched_.front();
    // The watcher is looked up again after each callback, which may have removed it.
    const auto find_watcher = [&event](std::uint32_t direction) -> SocketWatcher* {
      auto* const watcher = static_cast<SocketWatcher*>(event.data.ptr);
      const bool is_ready = (event.events & (direction | EPOLLERR | EPOLLHUP)) != 0;
      return is_ready && watcher != nullptr && (watcher->events_ & direction) != 0 ? watcher
                                                                                   : nullptr;
    };
    if (auto* const watcher = find_watcher(EPOLLIN)) watcher->on_readable_();
    if (auto* const watcher = find_watcher(EPOLLOUT)) watcher->on_writable_();
  }
}

bool SocketPoller::update_events(SocketWatcher& watcher, std::uint32_t events) {
  int operation = watcher.events_ == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
  if (events == 0) {
    operation = EPOLL_CTL_DEL;
    for (epoll_event& event : undispatched_) {
      if (event.data.ptr == &watcher) event.data.ptr = nullptr;
    }
  }
  epoll_event registration{.events = events, .data = {.ptr = &watcher}};
  const int descriptor = watcher.socket_.get_descriptor();
  return ::epoll_ctl(epoll_.native_handle(), operation, descriptor, &registration) == 0;
}

SocketWatcher::SocketWatcher(const Socket& socket, std::function<void()> on_readable,
                             std::function<void()> on_writable)
    : poller_(EventLoop::get_current().get_socket_poller()),
      socket_(socket),
      on_readable_(std::move(on_readable)),
      on_writable_(std::move(on_writable)) {}

void SocketWatcher::watch_reads(bool enabled) {
  set_events(enabled ? events_ | EPOLLIN : events_ & EPOLLOUT);
}

void SocketWatcher::watch_writes(bool enabled) {
  set_events(enabled ? events_ | EPOLLOUT : events_ & EPOLLIN);
}

// If the kernel has no memory for the registration, the caller's wait times out.
void SocketWatcher::set_events(std::uint32_t events) {
  if (events != events_ && (poller_.update_events(*this, events) || events == 0)) events_ = events;
}

}  // namespace holdpoint
