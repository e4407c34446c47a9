#pragma once

#include <string>

#include "gateway/pipeline/request_context.hpp"

namespace holdpoint::pipeline {

struct A2aEvaluation {
  OptionalError error;
  bool has_responded = false;
};

// Replaces evaluate_request() on an A2A API. It responds to a call about a task of the gateway, or
// redirects it to the peer's task with a new body in `storage`. For a message that approves, it
// traces the calls that the approval would trigger.
Task<A2aEvaluation> evaluate_a2a_request(RequestContext& call, std::string& storage);

// Like render_error(), but renders a message's approval as a task.
Task<Response> render_a2a_error(RequestContext& call, const HttpError& error);

}  // namespace holdpoint::pipeline
