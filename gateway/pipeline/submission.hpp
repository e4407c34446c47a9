#pragma once

#include "gateway/pipeline/request_context.hpp"
#include "policy/body/body_view.hpp"

namespace holdpoint::pipeline {

// Fills in `call.submission`: the evaluated call, with its approver view if it is gated.
OptionalError prepare_submission(RequestContext& call, const policy::BodyView& body);

}  // namespace holdpoint::pipeline
