#pragma once

#include <chrono>

#include "gateway/http/outbound_request.hpp"
#include "gateway/pipeline/request_context.hpp"

// A call's request id and its spans.
namespace holdpoint::pipeline {

// Assigns the request id, and sets `call.trace` from the traceparent header and the sampler.
void assign_request_id(RequestContext& call);

// The remaining functions require `call.is_traced()`.

// Makes the send span the parent in a traceparent header that `request` forwards.
void start_send_span(RequestContext& call, http::OutboundRequest& request);
// `status` is 0 if there was no response.
void record_send_span(const RequestContext& call, int status);

void record_call_span(const RequestContext& call, std::chrono::system_clock::time_point start_time,
                      std::chrono::microseconds elapsed);

}  // namespace holdpoint::pipeline
