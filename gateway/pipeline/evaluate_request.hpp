#pragma once

#include "gateway/pipeline/request_context.hpp"

namespace holdpoint::pipeline {

policy::Call make_policy_call(const RequestContext& call, const policy::BodyView* body);

// Buffers the body if evaluating or parking the call needs it.
Task<OptionalError> read_body(RequestContext& call);

// Whether evaluate_request() could take long enough to delay the loop's other calls.
bool is_slow_to_evaluate(const http::ServerStream& stream, std::uint64_t body_bytes);
inline bool is_slow_to_evaluate(const RequestContext& call) {
  return is_slow_to_evaluate(call.stream, call.body_bytes);
}

// Decodes the body, evaluates the policy, and prepares the submission if one is needed. It does no
// I/O, so it may run on any thread. A non-null `decoded_body` receives the decoded body.
OptionalError evaluate_request(RequestContext& call, policy::BodyView* decoded_body = nullptr);
Task<OptionalError> evaluate_request_on_worker(RequestContext& call,
                                               policy::BodyView* decoded_body = nullptr);

}  // namespace holdpoint::pipeline
