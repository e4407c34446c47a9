#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace holdpoint {

// A command's output format, selected by --json. Both formats end with a line feed.
enum class ReportFormat : std::uint8_t { text, json };

// "1 call", "2 calls".
template <class Count>
std::string format_count(Count count, std::string_view noun) {
  return (std::to_string(count) + ' ').append(noun).append(count == 1 ? "" : "s");
}

}  // namespace holdpoint
