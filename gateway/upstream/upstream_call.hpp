#pragma once

#include <expected>
#include <memory>
#include <optional>
#include <string>

#include "gateway/http/client_stream.hpp"
#include "gateway/secret_masking/byte_ranges.hpp"
#include "gateway/upstream/upstream.hpp"

namespace holdpoint::upstream {

// RFC 9110, section 7.6.3: added to forwarded requests and responses.
inline constexpr std::string_view via_value = "1.1 holdpoint";

// The one way to send a request to an API, for allowed calls, approved calls and the gateway's own
// reads. In order: fill get_request(), charge_limits(), acquire_credential(), optionally
// get_stream().connect(), send_request(), then read the response with a ResponseReader. Use it on
// one loop. `upstream` and every view in the request must outlive it.
class UpstreamCall {
 public:
  // `target` is relative to the base URL.
  UpstreamCall(const Upstream& upstream, std::string_view method, std::string_view target,
               Duration read_timeout);
  // Refunds the charge if the request was certainly not sent.
  ~UpstreamCall();
  UpstreamCall(const UpstreamCall&) = delete;
  UpstreamCall& operator=(const UpstreamCall&) = delete;

  // Charges the API's `limits`. Returns how long the call must wait, at most `max_wait`.
  std::expected<Duration, RateLimiter::Exceeded> charge_limits(const approval::Principal& caller,
                                                               std::string_view run,
                                                               Duration max_wait = {});
  // May be skipped if the API's authenticator is_fixed().
  Task<std::expected<void, CredentialError>> acquire_credential(std::string user_token, Time now);
  // Signs and writes the request, and reads the response's head. For `may_retry` see ClientStream.
  Task<std::expected<void, http::SendError>> send_request(bool may_retry);

  [[nodiscard]] http::OutboundRequest& get_request() { return request_; }
  [[nodiscard]] http::ClientStream& get_stream() { return *stream_; }
  [[nodiscard]] const Upstream& get_upstream() const { return upstream_; }
  [[nodiscard]] const secret_masking::RangeRequest& get_ranges() const { return ranges_; }
  // Both are null if the API has no secret.
  [[nodiscard]] const UpstreamCredential* get_credential() const { return credential_; }
  [[nodiscard]] const secret_masking::SecretMasker* get_masker() const {
    return credential_ != nullptr ? &credential_->masker : nullptr;
  }

 private:
  const Upstream& upstream_;
  // A fixed credential is borrowed, which avoids an atomic reference count shared between threads.
  const UpstreamCredential* credential_;
  SharedCredential acquired_credential_;
  std::optional<RateLimiter::Charge> charge_;
  bool is_possibly_sent_ = false;
  secret_masking::RangeRequest ranges_;
  http::OutboundRequest request_;
  std::unique_ptr<http::ClientStream> stream_;  // declared last, since it refers to `request_`
};

}  // namespace holdpoint::upstream
