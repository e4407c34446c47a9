#pragma once

#include <functional>
#include <memory>

#include "gateway/http/client_stream.hpp"
#include "gateway/pipeline/request_context.hpp"
#include "gateway/protocols/message_filter.hpp"

// The pipeline's steps for `protocol: mcp`. The server sees one credential for all callers, so the
// gateway binds each session, task and event id to the caller that received it.
namespace holdpoint::pipeline {

// The official clients time out after 60 s, and then cancel the request.
inline constexpr std::chrono::seconds max_mcp_hold(55);

// Runs after evaluation. Denies a call that names another caller's session, task or event, and
// publishes a `notifications/cancelled`.
Task<OptionalError> check_mcp_request(RequestContext& call);

// Restores the server's own event id in the Last-Event-ID header of `request`.
void strip_event_id_tag(http::OutboundRequest& request);

// Records the caller as the owner of a new session or task in the response, and tags its event ids.
// Returns `filter`, chained with whatever that requires.
std::unique_ptr<protocols::ResponseFilter> add_mcp_ownership_filter(
    const RequestContext& call, HeaderViews response_headers,
    std::unique_ptr<protocols::ResponseFilter> filter);

// Detects that the client cancelled a held request. Construct it before submitting the request.
class McpCancellation {
 public:
  explicit McpCancellation(const RequestContext& call);

  // Calls `listener`, on any thread, when a `notifications/cancelled` names the request.
  void subscribe_listener(std::function<void()> listener);
  // Call when the hold has ended.
  Task<bool> check_cancelled() const;

 private:
  const RequestContext& call_;
  std::string key_;
  Instant since_ = Instant::clock::now();
  std::shared_ptr<void> subscription_;
};

}  // namespace holdpoint::pipeline
