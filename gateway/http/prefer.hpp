#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "policy/base/message.hpp"

namespace holdpoint::http {

// The two preferences (RFC 7240) that the gateway applies.
struct Preferences {
  std::optional<std::chrono::seconds> wait;  // at most an hour
  bool respond_async = false;
};

// Ignores a malformed preference. If one is repeated, the first applies.
Preferences read_preferences(HeaderViews headers);

// Returns the Prefer value without `wait=N` and `respond-async`. The result may be empty.
std::string remove_applied_preferences(std::string_view prefer);

}  // namespace holdpoint::http
