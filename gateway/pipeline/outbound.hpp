#pragma once

#include <string_view>

#include "gateway/http/outbound_request.hpp"
#include "gateway/pipeline/request_context.hpp"

namespace holdpoint::pipeline {

// Whether `text` contains the caller's own credential, which must not be forwarded or logged. With
// `is_escaped`, the percent-decoded text is searched too.
bool contains_credential(const RequestContext& call, std::string_view text,
                         bool is_escaped = false);
HttpError make_credential_leak_error(std::string_view location);

// Adds the headers to forward. They exclude Host, framing, the API's credential, and the
// preferences that the gateway applies to a gated call.
void add_outbound_headers(const RequestContext& call, http::OutboundRequest& request);

}  // namespace holdpoint::pipeline
