#pragma once

#include <expected>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "gateway/http/send_error.hpp"
#include "gateway/upstream/authenticator.hpp"
#include "policy/model/auth.hpp"

namespace holdpoint::upstream {

struct IssuedToken {
  std::string text;
  Duration lifetime;
};

// A form body. Fields with no value are left out.
std::string encode_form(
    std::initializer_list<std::pair<std::string_view, std::string_view>> fields);

// An OAuth 2.0 token endpoint, with the gateway's client credentials.
struct TokenEndpoint {
  std::string url, client_id, client_secret;  // a public client has no secret
  TlsContext::Shared trust;
  policy::ClientAuth client_auth = policy::ClientAuth::basic;

  // POSTs `form` with client authentication, and returns the response whatever its status.
  Task<std::expected<Response, http::SendError>> post_form(std::string form) const;
  // Requests an access token. `for_user` means that `form` contains a user's token, which the
  // issuer may reject.
  Task<std::expected<IssuedToken, CredentialError>> request_token(std::string form, bool for_user,
                                                                  Time now) const;
  // Requests a GitHub App's installation token, which is not an OAuth exchange.
  Task<std::expected<IssuedToken, CredentialError>> request_installation_token(std::string app_jwt,
                                                                               Time now) const;
};

}  // namespace holdpoint::upstream
