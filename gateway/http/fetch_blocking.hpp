#pragma once

#include "gateway/http/fetch.hpp"
#include "gateway/net/event_loop.hpp"

namespace holdpoint::http {

// Runs fetch_response() on a temporary loop. For commands.
inline std::expected<Response, SendError> fetch_blocking(const Request& request,
                                                         const FetchOptions& options = {}) {
  std::expected<Response, SendError> response;
  const auto run_fetch = [&]() -> Task<> { response = co_await fetch_response(request, options); };
  run_task(run_fetch());
  return response;
}

}  // namespace holdpoint::http
