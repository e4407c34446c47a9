#pragma once

#include "gateway/pipeline/request_context.hpp"

// A vendor's SDK sends its key where the vendor expects it: in `token_header`, in `token_param`, or
// as the AWS access key id. An agent's key is accepted in that position.
namespace holdpoint::pipeline {

// Sets `call.vendor_key`, and removes `token_param` from `call.target`. The call must be routed.
void extract_vendor_key(RequestContext& call);

// Authenticates the caller by `call.vendor_key`, or else by the standard headers.
Task<std::expected<identity::SharedCaller, HttpError>> authenticate_vendor_key(
    const RequestContext& call);

// Rejects a call that an AWS client signed for another service or region than the API's, since the
// gateway would redirect it silently.
OptionalError check_aws_scope(const RequestContext& call);

}  // namespace holdpoint::pipeline
