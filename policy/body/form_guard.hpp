#pragma once

#include <string>
#include <string_view>

namespace holdpoint::policy {

// Detects a `_method` field in a streamed body without Content-Type, which Rack parses as a form.
// It delays no bytes.
class FormGuard {
 public:
  // Call before forwarding `chunk`. If it returns false, drop the chunk and abort the upstream
  // request.
  [[nodiscard]] bool check_chunk(std::string_view chunk);

 private:
  std::string tail_ = "&";
};

}  // namespace holdpoint::policy
