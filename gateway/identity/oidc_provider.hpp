#pragma once

#include <expected>
#include <mutex>
#include <optional>
#include <string>

#include "gateway/identity/identity.hpp"
#include "gateway/identity/verifier.hpp"

namespace holdpoint::identity {

// The OpenID provider through which people sign in to the inbox. Thread-safe.
class OidcProvider {
 public:
  OidcProvider(Verifier get_verifier, TlsContext::Shared trust)
      : verifier_(std::move(get_verifier)), trust_(std::move(trust)) {}

  [[nodiscard]] const Verifier& get_verifier() const { return verifier_; }
  Task<Expected<Endpoints>> get_endpoints();
  // OpenID Connect Core 1.0, section 3.1.3.7.
  Task<std::expected<approval::Principal, HttpError>> verify_id_token(
      std::string token, std::string nonce, Time now, std::string access_token) const;

 private:
  Verifier verifier_;
  TlsContext::Shared trust_;
  std::mutex mutex_;
  std::optional<Expected<Endpoints>> discovered_;
  Instant discovered_until_;
};

}  // namespace holdpoint::identity
