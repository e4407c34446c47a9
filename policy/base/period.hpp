#pragma once

#include <optional>
#include <string_view>

#include "policy/base/error.hpp"
#include "policy/base/time.hpp"

namespace holdpoint {

// The bounds of a filter by time. `until` is exclusive.
struct Period {
  std::optional<Time> since, until;
};

// Each bound is empty, an age before `now` such as 7d, a date in UTC, or an RFC 3339 time. An error
// names the bound after `name_prefix`, such as "--".
Expected<Period> parse_period(std::string_view since, std::string_view until, Time now,
                              std::string_view name_prefix = "");

}  // namespace holdpoint
