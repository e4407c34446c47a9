#pragma once

#include <cstring>
#include <string_view>

namespace holdpoint {

// Like string_view::find, but in linear time in the worst case.
inline std::size_t find_bytes(std::string_view text, std::string_view pattern,
                              std::size_t offset = 0) {
  if (offset >= text.size()) return std::string_view::npos;
  const void* found =
      memmem(text.data() + offset, text.size() - offset, pattern.data(), pattern.size());
  if (found == nullptr) return std::string_view::npos;
  return static_cast<std::size_t>(static_cast<const char*>(found) - text.data());
}

}  // namespace holdpoint
