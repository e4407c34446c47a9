#pragma once

#include "gateway/http/prefer.hpp"
#include "gateway/pipeline/request_context.hpp"

namespace holdpoint::pipeline {

// How long this caller may be kept waiting for a decision.
Duration get_hold_time(const RequestContext& call, const http::Preferences& preferences);

// Fails if a reload has revoked the caller's credential. A token that only expired since the
// request arrived is accepted, as it would be with a slow upstream.
Task<OptionalError> reauthenticate_caller(const RequestContext& call);

// Submits the call, holds the caller, and sends the upstream's response or the approval's status.
// Returns false, without responding, for an allowed call that matches no approval.
Task<bool> hold_request(RequestContext& call);

}  // namespace holdpoint::pipeline
