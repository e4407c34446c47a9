#include "gateway/upstream/upstream_call.hpp"
#include "gateway/net/wall_time.hpp"

namespace holdpoint::upstream {

UpstreamCall::UpstreamCall(const Upstream& upstream, std::string_view method,
                           std::string_view target, Duration read_timeout)
    : upstream_(upstream),
      credential_(upstream.authenticator->get_fixed_credential()),
      stream_(
          upstream.open_stream(upstream.origin, {upstream.api->timeouts.connect, read_timeout})) {
  std::string_view prefix = upstream.base_url.prefix;
  if (prefix.empty() && !target.starts_with('/')) prefix = "/";
  request_.method = method;
  request_.authority = upstream.origin.authority;
  request_.target = prefix.empty() ? target : request_.store_text(prefix, target);
}

UpstreamCall::~UpstreamCall() {
  if (charge_ && !is_possibly_sent_) upstream_.rate_limiter->refund_call(*charge_);
}

std::expected<Duration, RateLimiter::Exceeded> UpstreamCall::charge_limits(
    const approval::Principal& caller, std::string_view run, Duration max_wait) {
  const policy::Limits& limits = upstream_.api->limits;
  if (!limits.max_calls_per_run && !limits.rate_per_minute) return Duration::zero();
  const RateLimiter::Charge charge{limits, caller, run};
  auto wait_time = upstream_.rate_limiter->charge_call(charge, Instant::clock::now(), max_wait);
  if (wait_time) charge_.emplace(charge);
  return wait_time;
}

Task<std::expected<void, CredentialError>> UpstreamCall::acquire_credential(std::string user_token,
                                                                            Time now) {
  auto credential = co_await upstream_.authenticator->get_credential(std::move(user_token), now);
  if (!credential) co_return std::unexpected(std::move(credential.error()));
  acquired_credential_ = std::move(*credential);
  credential_ = acquired_credential_.get();
  co_return {};
}

Task<std::expected<void, http::SendError>> UpstreamCall::send_request(bool may_retry) {
  const Authenticator& authenticator = *upstream_.authenticator;
  if (credential_ != nullptr) {
    ranges_ = {request_.method, request_.headers,
               request_.streamed_length.value_or(request_.body.size()), &credential_->masker};
    for (auto& [name, value] : request_.headers) value = ranges_.rewrite_header(name, value);
    authenticator.sign_request(request_, *credential_, get_wall_time());
  }
  // Added after signing, since another proxy may extend it.
  request_.headers.push_back({"Via", via_value});
  is_possibly_sent_ = true;
  auto sent = co_await stream_->send_request(request_, may_retry);
  if (!sent) is_possibly_sent_ = sent.error().possibly_sent;
  if (credential_ != nullptr && stream_->get_head().status == 401) {
    authenticator.invalidate_token(*credential_);
  }
  co_return sent;
}

}  // namespace holdpoint::upstream
