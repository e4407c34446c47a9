#include "gateway/pipeline/s3_buckets.hpp"

#include <fmt/format.h>

#include "policy/base/web_url.hpp"

namespace holdpoint::pipeline {
namespace {

// Returns the labels of `host` before `endpoint`, or nullopt if it is another host.
std::optional<std::string_view> find_bucket_name(std::string_view host, std::string_view endpoint) {
  if (host == endpoint) return "";
  if (!host.ends_with(endpoint)) return std::nullopt;
  host.remove_suffix(endpoint.size());
  if (!host.ends_with('.')) return std::nullopt;
  return host.substr(0, host.size() - 1);
}

}  // namespace

void prepend_bucket(RequestContext& call, std::string_view bucket) {
  if (!bucket.empty()) call.set_target(fmt::format("/{}{}", bucket, call.target));
}

void apply_bucket_host(RequestContext& call) {
  const auto url =
      parse_web_url(fmt::format("http://{}", call.stream.get_header("Host").value_or("")));
  if (!url) return;
  const auto public_url = parse_web_url(call.snapshot.config.public_url.agents);
  auto bucket = public_url ? find_bucket_name(url->host, public_url->host) : std::nullopt;
  if (!bucket) bucket = find_bucket_name(url->host, "localhost");
  prepend_bucket(call, bucket.value_or(""));
}

std::optional<BucketRoute> find_bucket_route(const RequestContext& call) {
  const ProxyRequest& proxy = *call.proxy;
  for (const auto& [name, candidate] : call.snapshot.upstreams) {
    const policy::BaseUrl& base = candidate.base_url;
    if (!candidate.api->is_s3() || base.port != proxy.port || !base.prefix.empty() ||
        !call.caller->can_use_api(name)) {
      continue;
    }
    auto bucket = find_bucket_name(proxy.host, base.host);
    // Clients in us-east-1 may use the global endpoint.
    if (!bucket && base.host == "s3.us-east-1.amazonaws.com") {
      bucket = find_bucket_name(proxy.host, "s3.amazonaws.com");
    }
    if (bucket) return BucketRoute{&candidate, *bucket};
  }
  return std::nullopt;
}

}  // namespace holdpoint::pipeline
