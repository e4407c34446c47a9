#pragma once

#include <expected>

#include "gateway/http/send_error.hpp"
#include "gateway/net/task.hpp"
#include "gateway/net/tls_context.hpp"
#include "policy/base/message.hpp"
#include "policy/base/time.hpp"

namespace holdpoint::http {

struct FetchOptions {
  TlsContext::Shared trust;  // null for the system's roots
  Duration connect_timeout = std::chrono::seconds(5);
  Duration read_timeout = std::chrono::seconds(10);  // for each wait
  std::size_t max_response_bytes = std::size_t{8} << 20U;
};

// Sends `request`, whose `target` is an absolute URL, and buffers the response. It follows no
// redirect, and retries only GET and HEAD. A header with a control character fails before any
// write.
Task<std::expected<Response, SendError>> fetch_response(const Request& request,
                                                        const FetchOptions& options);

}  // namespace holdpoint::http
