#pragma once

#include <cstdint>
#include <expected>
#include <string_view>

#include "gateway/net/task.hpp"
#include "policy/base/time.hpp"

namespace holdpoint::http {

enum class ReadError : std::uint8_t {
  closed_before_message,  // the connection ended before the message's first byte
  truncated,
  timed_out,
  malformed,
  ambiguous_framing,
  head_too_large,
};

// The body of a request or a response, read in chunks without copying.
class BodyReader {
 public:
  BodyReader() = default;
  BodyReader(const BodyReader&) = delete;
  BodyReader& operator=(const BodyReader&) = delete;
  virtual ~BodyReader() = default;

  // Returns the next received chunk, or an empty one if none is available. It does not wait. The
  // chunk is valid until the next call of this method or of wait_readable().
  [[nodiscard]] virtual std::expected<std::string_view, ReadError> read_available() = 0;
  // Waits until read_available() may return more, or the body is complete.
  virtual Task<std::expected<void, ReadError>> wait_readable(Duration timeout) = 0;
  // True once read_available() has returned the last chunk.
  [[nodiscard]] virtual bool is_body_complete() const = 0;
};

}  // namespace holdpoint::http
