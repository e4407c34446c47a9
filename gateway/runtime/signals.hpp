#pragma once

#include <cstdint>

#include "policy/base/time.hpp"

namespace holdpoint::runtime {

enum class Signal : std::uint8_t { none, reload, stop };

// Records SIGHUP, SIGINT and SIGTERM for await_signal(), and ignores SIGPIPE.
void install_signal_handlers();
// Returns the next recorded signal, or `none` after `limit`.
Signal await_signal(Duration limit);

}  // namespace holdpoint::runtime
