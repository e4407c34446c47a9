#pragma once

#include <chrono>

#include "policy/base/time.hpp"

namespace holdpoint {

// This machine's clock. Stored times use Ledger::get_time(), which all replicas share.
inline Time get_wall_time() {
  return std::chrono::floor<Duration>(std::chrono::system_clock::now());
}

}  // namespace holdpoint
