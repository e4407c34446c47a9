#pragma once

#include <memory>

#include "gateway/pipeline/compressed_object.hpp"
#include "gateway/pipeline/request_context.hpp"
#include "gateway/protocols/response_filter.hpp"

namespace holdpoint::pipeline {

// Sends an allowed call and streams its response to the caller. A response that fails after it has
// begun is left unfinished, which aborts the caller's stream.
Task<OptionalError> forward_request(RequestContext& call, ObjectFetch fetch = {});

// Returns the filter that must rewrite this call's response body. Usually null.
std::unique_ptr<protocols::ResponseFilter> create_response_filter(const RequestContext& call,
                                                                  HeaderViews response_headers);

}  // namespace holdpoint::pipeline
