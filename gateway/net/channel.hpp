#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "gateway/net/async_event.hpp"
#include "gateway/net/event_loop.hpp"

namespace holdpoint {

// Carries values from any thread to one task, which waits for them with a timeout.
template <class T>
class Channel {
 public:
  Channel() : timer_([this] { event_.notify(); }) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  // The returned function is callable from any thread. It does nothing once the channel is
  // destroyed.
  std::function<void(T)> make_sender() {
    return [weak_self = std::weak_ptr(self_), &loop = EventLoop::get_current()](T value) {
      loop.post([weak_self, value = std::move(value)]() mutable {
        Channel* const channel = weak_self.expired() ? nullptr : *weak_self.lock();
        if (channel == nullptr) return;
        channel->values_.push_back(std::move(value));
        channel->event_.notify();
      });
    };
  }

  // Returns nullopt after `timeout`, or if the channel is closed and empty.
  Task<std::optional<T>> receive(Duration timeout) {
    if (values_.empty() && !closed_) {
      timer_.expire_after(timeout);
      co_await event_.wait();
      timer_.cancel();
    }
    if (values_.empty()) co_return std::nullopt;
    std::optional<T> value = std::move(values_.front());
    values_.pop_front();
    co_return value;
  }

  // Ends the current and all later waits. Must be called on the channel's loop.
  void close() {
    closed_ = true;
    timer_.expire_after(Duration::zero());
  }
  [[nodiscard]] bool is_closed() const { return closed_; }
  [[nodiscard]] std::size_t size() const { return values_.size(); }

 private:
  std::shared_ptr<Channel*> self_ = std::make_shared<Channel*>(this);
  std::list<T> values_;  // a deque would allocate 512 bytes for each held caller
  AsyncEvent event_;
  Timer timer_;
  bool closed_ = false;
};

}  // namespace holdpoint
