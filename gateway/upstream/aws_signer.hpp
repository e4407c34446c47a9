#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "gateway/http/outbound_request.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/time.hpp"

namespace holdpoint::upstream {

// AWS Signature Version 4, in the Authorization header. Thread-safe.
class AwsSigner {
 public:
  struct Settings {
    std::string service, region, access_key_id, secret_access_key;
    std::string session_token;  // empty for a long-term key
  };

  explicit AwsSigner(Settings settings) : settings_(std::move(settings)) {}

  // Adds the signature's headers to `request`, which must not have Authorization, X-Amz-Date or
  // X-Amz-Security-Token. Re-encodes the target where servers could disagree on its canonical form.
  // Only S3 accepts a streamed body.
  void sign_request(http::OutboundRequest& request, Time now) const;

 private:
  Hmac derive_signing_key(std::string_view date) const;

  Settings settings_;
  struct DailyKey {
    std::string date;
    Hmac hmac;
  };
  mutable std::atomic<std::shared_ptr<const DailyKey>> daily_key_;
};

}  // namespace holdpoint::upstream
