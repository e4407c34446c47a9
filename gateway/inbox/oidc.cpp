#include "gateway/inbox/oidc.hpp"

#include <utility>

#include "gateway/upstream/token_endpoint.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::inbox {
namespace {

using upstream::encode_form;

// Tied to the verifier, so a stolen code is useless even at a provider that ignores PKCE.
std::string derive_nonce(std::string_view verifier) {
  return to_base64url(compute_sha256({"nonce ", verifier}));
}

OidcFlow create_flow(const Settings& settings, const std::string& endpoint) {
  OidcFlow flow{.state = to_base64url(generate_random_bytes(16)),
                .verifier = to_base64url(generate_random_bytes(32))};
  flow.url = endpoint + (endpoint.find('?') == std::string::npos ? '?' : '&') +
             encode_form({{"response_type", "code"},
                          {"client_id", settings.config.oidc->client_id},
                          {"redirect_uri", settings.url + "/"},
                          {"scope", settings.config.oidc->scope},
                          {"state", flow.state},
                          {"nonce", derive_nonce(flow.verifier)},
                          {"code_challenge", to_base64url(compute_sha256(flow.verifier))},
                          {"code_challenge_method", "S256"}});
  return flow;
}

HttpError make_provider_unavailable_error(const std::string& cause) {
  return {503, "issuer_unavailable", "The identity provider cannot be reached: " + cause};
}

}  // namespace

Task<Expected<OidcFlow>> begin_oidc(const Settings& settings) {
  const auto endpoints = co_await settings.identity->get_sign_in_endpoints();
  if (!endpoints)
    co_return std::unexpected(
        Error{make_provider_unavailable_error(endpoints.error().message).message});
  co_return create_flow(settings, endpoints->authorization);
}

Task<std::expected<approval::Principal, HttpError>> finish_oidc(const Settings& settings,
                                                                std::string_view code,
                                                                std::string_view verifier,
                                                                Time now) {
  const auto endpoints = co_await settings.identity->get_sign_in_endpoints();
  if (!endpoints)
    co_return std::unexpected(make_provider_unavailable_error(endpoints.error().message));
  const upstream::TokenEndpoint endpoint{endpoints->token, settings.config.oidc->client_id,
                                         settings.client_secret, settings.trust};
  std::string form = encode_form({{"grant_type", "authorization_code"},
                                  {"code", code},
                                  {"redirect_uri", settings.url + "/"},
                                  {"code_verifier", verifier}});
  const auto response = co_await endpoint.post_form(std::move(form));
  if (!response)
    co_return std::unexpected(make_provider_unavailable_error(response.error().message));

  const auto document = policy::parse_json(response->body);
  const policy::Value token_response = document ? document->get_root() : policy::Value();
  if (response->status != 200 || !token_response["id_token"].is_string()) {
    const std::string cause(token_response["error"] ? token_response["error"].get_text()
                                                    : "no ID token");
    co_return std::unexpected(
        HttpError::make_unauthenticated("The identity provider refused: " + cause + "."));
  }
  std::string token(token_response["id_token"].get_text());
  std::string access_token(token_response["access_token"].get_text());
  co_return co_await settings.identity->verify_id_token(std::move(token), derive_nonce(verifier),
                                                        now, std::move(access_token));
}

}  // namespace holdpoint::inbox
