#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "gateway/net/event_loop.hpp"

namespace holdpoint::config {

// A shared immutable value that a reload replaces.
template <class T>
class ReloadableValue {
 public:
  using Shared = std::shared_ptr<const T>;

  void store(Shared value) {
    const std::scoped_lock lock(mutex_);
    value_ = std::move(value);
    ++generation_;
  }

  [[nodiscard]] Shared load() const {
    const std::scoped_lock lock(mutex_);
    return value_;
  }

  // Like load(), on an event loop's thread. It takes no lock and touches no shared reference count.
  [[nodiscard]] Shared load_cached() const {
    auto& cached = EventLoop::get_current().get_local<CachedValue>();
    if (const unsigned generation = generation_; cached.generation != generation) {
      const auto owner = std::make_shared<Shared>(load());
      cached = {generation, Shared(owner, owner->get())};
    }
    return cached.value;
  }

 private:
  struct CachedValue {
    unsigned generation = 0;
    Shared value;
  };

  mutable std::mutex mutex_;
  Shared value_;
  std::atomic<unsigned> generation_ = 0;
};

}  // namespace holdpoint::config
