#pragma once

#include <cstdint>

namespace holdpoint::policy {

// Ordered so that std::min is logical AND and std::max is logical OR.
enum class MatchResult : std::uint8_t { no, indeterminate, yes };

constexpr MatchResult to_match_result(bool holds) {
  return holds ? MatchResult::yes : MatchResult::no;
}

}  // namespace holdpoint::policy
