#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "gateway/net/event_loop.hpp"
#include "gateway/net/task.hpp"

namespace holdpoint::identity {

// The result of one request, which tasks on any loop can await instead of repeating the request.
template <class T>
class SingleFlight {
 public:
  // Call it once.
  void set_result(const T& outcome) {
    std::unique_lock lock(mutex_);
    outcome_ = outcome;
    const auto waiters = std::move(waiters_);
    lock.unlock();
    for (const auto& resume : waiters) resume(outcome);
  }

  Task<T> wait_for_result() {
    auto wait = [this](std::function<void(T)> resume) {
      const std::lock_guard lock(mutex_);
      if (outcome_) {
        resume(*outcome_);
      } else {
        waiters_.push_back(std::move(resume));
      }
    };
    co_return co_await await_callback<T>(wait);
  }

 private:
  std::mutex mutex_;
  std::optional<T> outcome_;
  std::vector<std::function<void(T)>> waiters_;
};

}  // namespace holdpoint::identity
