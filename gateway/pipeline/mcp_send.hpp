#pragma once

#include <string>
#include <string_view>

#include "gateway/approvals/upstream_client.hpp"
#include "gateway/upstream/response_reader.hpp"

// Sending an approved MCP call, whose session may have ended and whose stream may need resuming.
namespace holdpoint::pipeline {

// Appends a call's MCP session id to its user token. Each identical call replaces an approval's
// token, so the approved call is sent in the session of the latest one.
std::string append_mcp_session(std::string user_token, std::string_view session);

struct StoredToken {
  std::string_view user_token, mcp_session;
};
StoredToken split_stored_token(std::string_view token);

// Moves `request`, which was built from `stored`, to the session in the stored token.
void apply_mcp_session(const approvals::StoredRequest& stored, http::OutboundRequest& request);

// Whether `response` says that the session does not exist, in which case the server ran nothing.
bool is_mcp_session_ended(const approvals::StoredRequest& stored, const Response& response);

// Reads the event stream of `reader` up to the JSON-RPC response. If the stream ends before it,
// resumes it with GET and Last-Event-ID. The error completes "The upstream answered, but ...".
Task<Expected<std::string>> read_mcp_events(const approvals::StoredRequest& stored,
                                            upstream::UpstreamCall& call,
                                            upstream::ResponseReader& reader,
                                            Duration total_timeout);

}  // namespace holdpoint::pipeline
