#pragma once

#include "gateway/pipeline/request_context.hpp"

// S3 clients usually name the bucket in the host. The gateway moves it to the path, so that the
// policy and the upstream see one form: /BUCKET/KEY.
namespace holdpoint::pipeline {

// For a call that is routed to an S3 API by path or port. The bucket precedes the host of
// `public_url.agents`, or localhost.
void apply_bucket_host(RequestContext& call);

struct BucketRoute {
  const upstream::Upstream* upstream = nullptr;
  std::string_view bucket;  // empty if the host is the endpoint itself
};
// For a proxy request: the S3 API that serves its host and port.
std::optional<BucketRoute> find_bucket_route(const RequestContext& call);

void prepend_bucket(RequestContext& call, std::string_view bucket);

}  // namespace holdpoint::pipeline
