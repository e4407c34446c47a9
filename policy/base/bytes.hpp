#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace holdpoint {

// An immutable buffer, shared to avoid copying large bodies.
using SharedBytes = std::shared_ptr<const std::string>;
inline SharedBytes make_shared_bytes(std::string bytes) {
  return std::make_shared<const std::string>(std::move(bytes));
}

// Casts for C libraries, which take unsigned char pointers.
inline const unsigned char* as_unsigned_bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
inline unsigned char* as_unsigned_bytes(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

}  // namespace holdpoint
