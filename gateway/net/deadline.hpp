#pragma once

#include <algorithm>
#include <chrono>

#include "policy/base/time.hpp"

namespace holdpoint {

// The end of a timeout that spans several waits.
class Deadline {
 public:
  explicit Deadline(Duration timeout)
      : expiry_(Instant::clock::now() + std::min(timeout, max_timeout)) {}

  [[nodiscard]] Instant get_expiry() const { return expiry_; }
  // Zero once it has passed.
  [[nodiscard]] Duration get_remaining() const {
    return std::max(std::chrono::ceil<Duration>(expiry_ - Instant::clock::now()), Duration::zero());
  }
  [[nodiscard]] bool has_passed() const { return Instant::clock::now() >= expiry_; }

 private:
  static constexpr Duration max_timeout = std::chrono::years(10);  // more would overflow the clock
  Instant expiry_;
};

}  // namespace holdpoint
