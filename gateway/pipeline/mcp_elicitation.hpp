#pragma once

#include <string>

#include "gateway/pipeline/request_context.hpp"

// MCP URL elicitation: the client asks its user to open a parked call's page in the inbox. The
// user's answer to the client decides nothing.
namespace holdpoint::pipeline {

// In the 2025-11-25 revision a client declares the capability once, in `initialize`.
void record_elicitation_support(const RequestContext& call, std::string_view session);

// Whether the client should be asked to open the pending approval. True once for each approval.
Task<bool> claim_elicitation(const RequestContext& call, std::string approval_id);

// The JSON-RPC response that elicits the URL of `error.approval`, which must be set.
std::string render_elicitation(const RequestContext& call, const HttpError& error);

// Whether the body may contain a response to the elicitation.
bool has_elicitation_response(const RequestContext& call);
// Runs before evaluation. Removes the members that a client adds in response to the elicitation, so
// that the call is identical to the parked one. `storage` receives the new body.
Task<> strip_elicitation_response(RequestContext& call, std::string& storage);

}  // namespace holdpoint::pipeline
