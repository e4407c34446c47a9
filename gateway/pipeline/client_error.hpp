#pragma once

#include "gateway/pipeline/request_context.hpp"

namespace holdpoint::pipeline {

// Renders `error` in the API's protocol, in the variant that this request's client can read.
Response render_error_for_client(const RequestContext& call, const HttpError& error);

}  // namespace holdpoint::pipeline
