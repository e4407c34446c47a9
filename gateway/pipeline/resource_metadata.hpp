#pragma once

#include <optional>
#include <string>

#include "gateway/pipeline/request_context.hpp"

// OAuth protected resource metadata (RFC 9728), by which an MCP client finds the token issuer. It
// exists if an issuer has an `agent_audience`. It is public, so it does not depend on the policy.
namespace holdpoint::pipeline {

inline constexpr std::string_view resource_metadata_path = "/.well-known/oauth-protected-resource";

// For a request whose target starts with `resource_metadata_path`. Returns nullopt if there is no
// metadata, and the request is an ordinary call.
std::optional<Response> render_resource_metadata(const RequestContext& call);

// Adds the metadata's URL to the WWW-Authenticate header of a 401.
void add_resource_metadata_url(const RequestContext& call, Response& response);

}  // namespace holdpoint::pipeline
