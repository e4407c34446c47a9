#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include "policy/base/message.hpp"

// The heads of received messages, in any HTTP version. `headers` has no framing headers and no
// trailers. The views are valid as long as the stream that received the message.
namespace holdpoint::http {

// Applies to a head, and separately to a chunk-size line and to trailers.
inline constexpr std::size_t max_head_bytes = std::size_t{32} << 10U;
// Each field is compared with each name in Connection, so both are limited.
inline constexpr std::size_t max_head_fields = 256;
inline constexpr std::size_t max_connection_bytes = 1024;

struct RequestHead {
  std::string_view method, target;
  HeaderViews headers;
  std::optional<std::uint64_t> content_length;
  bool has_body = false;
  std::string_view upgrade_protocol;  // the value of Upgrade, or empty
};

struct ResponseHead {
  int status = 0;
  std::string_view reason;
  HeaderViews headers;
  std::optional<std::uint64_t> content_length;
  std::string_view text;  // `reason` and all names and values, concatenated for a single search
};

// False if `text` has a control character that could end a header line.
inline bool is_valid_header_text(std::string_view text) {
  return std::ranges::none_of(
      text, [](unsigned char byte) { return (byte < ' ' && byte != '\t') || byte == 0x7F; });
}

}  // namespace holdpoint::http
