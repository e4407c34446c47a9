#pragma once

#include <string>
#include <string_view>

namespace holdpoint::policy {

// Detects a `_method` field in a streamed multipart body. It delays no bytes.
class MultipartGuard {
 public:
  explicit MultipartGuard(std::string_view boundary) : delimiter_("--" + std::string(boundary)) {}

  // Call before forwarding `chunk`. If it returns false, drop the chunk and abort the upstream
  // request: the chunk completes the headers of a `_method` part, or malformed headers.
  [[nodiscard]] bool check_chunk(std::string_view chunk);

 private:
  std::string_view skip_content(std::string_view chunk);

  std::string delimiter_;
  std::string buffer_;  // a part's headers so far, or the last bytes of its content
  bool in_headers_ = false;
  bool is_rejected_ = false;
};

}  // namespace holdpoint::policy
