#pragma once

#include <cstdint>
#include <expected>
#include <memory>
#include <string>
#include <vector>

#include "gateway/config/config.hpp"
#include "gateway/config/environment.hpp"
#include "gateway/http/outbound_request.hpp"
#include "gateway/identity/caller.hpp"
#include "gateway/net/task.hpp"
#include "gateway/net/tls_context.hpp"
#include "gateway/secret_masking/secret_masker.hpp"
#include "policy/base/message.hpp"

namespace holdpoint::policy {
struct Api;
}

namespace holdpoint::upstream {

// The credential that the gateway adds to a request. It replaces the caller's header of that name.
struct UpstreamCredential {
  Header header;
  secret_masking::SecretMasker masker;  // for the response
  Headers extra_headers;
};
using SharedCredential = std::shared_ptr<const UpstreamCredential>;

// Creates the credentials of one API.
struct CredentialFactory {
  std::string header_name;
  // Masked by every credential: those of the base URL and `extra_headers`, and rotated ones.
  std::vector<std::string> shared_secrets;
  Headers extra_headers;
  // If set, an issued token is sent as this user's Basic password, and not as a Bearer token.
  std::string token_username;
  std::vector<std::string> response_secrets;  // as in policy::Api

  [[nodiscard]] SharedCredential create_credential(std::string header_value,
                                                   std::vector<std::string> secrets) const;
  [[nodiscard]] SharedCredential create_basic_credential(const std::string& username,
                                                         const std::string& password) const;
  [[nodiscard]] SharedCredential create_token_credential(const std::string& token) const;
};

// The user's own credential, for `forward` and `exchange`. `text` is stored encrypted with a parked
// call.
struct UserToken {
  std::string text;  // empty when the API needs none
  // Identifies the token's user; empty for the caller's requester. Calls whose owners differ are
  // not identical. It may be as secret as `text`.
  std::string owner;
};

// Why no credential is available, so the request must not be sent. `message` contains no secret.
struct CredentialError {
  enum class Cause : std::uint8_t {
    refused,             // permanent for this call
    user_token_expired,  // until the caller provides a new token
    issuer_failed,       // transient
  };
  Cause cause;
  std::string message;
};

// Implements one API's `auth`. Thread-safe. Keep it alive while awaiting its task.
class Authenticator {
 public:
  using Shared = std::shared_ptr<const Authenticator>;

  // Adds errors, such as an unset variable, to `environment`; check it before using the result.
  // `trust` verifies the token's issuer.
  static Shared create_authenticator(const policy::Api& api, const config::Config& config,
                                     TlsContext::Shared trust, config::Environment& environment,
                                     std::vector<std::string> url_secrets);
  virtual ~Authenticator() = default;

  // True unless the credential comes from an issuer or the user. Then get_fixed_credential()
  // returns the credential, or null if the API has no secret.
  [[nodiscard]] virtual bool is_fixed() const { return false; }
  [[nodiscard]] virtual const UpstreamCredential* get_fixed_credential() const { return nullptr; }

  // Extracts the `user_token` argument of get_credential() from a request, without I/O. Call it
  // before parking and for each repeat, which may have a newer token.
  [[nodiscard]] virtual std::expected<UserToken, CredentialError> get_user_token(
      const identity::Caller& /*caller*/, HeaderViews /*headers*/, Time /*now*/) const {
    return UserToken{};
  }

  // Call just before sending an allowed or approved request. Null if the API has no secret.
  virtual Task<std::expected<SharedCredential, CredentialError>> get_credential(
      std::string user_token, Time now) const = 0;

  // Adds `credential` to the otherwise final `request`, immediately before it is written.
  virtual void sign_request(http::OutboundRequest& request, const UpstreamCredential& credential,
                            Time /*now*/) const {
    const auto& [name, value] = credential.header;
    if (!name.empty()) request.headers.push_back({name, value});
    request.add_headers(credential.extra_headers);
  }

  // Called after a 401 response, so that the next call requests a new token.
  virtual void invalidate_token(const UpstreamCredential& /*credential*/) const {}
};

}  // namespace holdpoint::upstream
