#include "gateway/upstream/token_endpoint.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "gateway/http/fetch.hpp"
#include "gateway/identity/jose.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/json_fields.hpp"

namespace holdpoint::upstream {
namespace {

CredentialError make_issuer_error(std::string_view what) {
  return {CredentialError::Cause::issuer_failed,
          fmt::format("The issuer of this API's token {}.", what)};
}

// RFC 8693, section 2.2.2, uses `invalid_request` both for a bad subject token and for a request
// that the issuer's configuration forbids. Only the description distinguishes them.
bool is_configuration_error(const boost::json::object& response) {
  constexpr std::array<std::string_view, 8> invalid_token_phrases{
      "expired",       "revoked",          "not active",      "inactive",
      "invalid token", "token is invalid", "invalid subject", "token validation"};
  const auto description = ascii::to_lower(get_string_member(response, "error_description"));
  return get_string_member(response, "error") == "invalid_request" && !description.empty() &&
         std::ranges::none_of(invalid_token_phrases,
                              [&](auto phrase) { return description.contains(phrase); });
}

// The message includes only a known `error` code, since `error_description` may contain a secret.
CredentialError parse_token_error(int status, const boost::json::object& response, bool for_user) {
  using enum CredentialError::Cause;
  constexpr std::array<std::pair<std::string_view, CredentialError::Cause>, 8> known{{
      {"invalid_grant", user_token_expired},
      {"invalid_request", user_token_expired},
      {"invalid_target", refused},
      {"invalid_scope", refused},
      {"access_denied", refused},
      {"invalid_client", issuer_failed},
      {"unauthorized_client", issuer_failed},
      {"unsupported_grant_type", issuer_failed},
  }};
  if (for_user && is_configuration_error(response)) {
    return make_issuer_error(
        "refused the exchange request (invalid_request). Check that the issuer allows token "
        "exchange for token_exchange.client_id and this API's exchange.audience");
  }
  for (const auto& [code, cause] : known) {
    if (code != get_string_member(response, "error")) continue;
    if (!for_user || status >= 500 || cause == issuer_failed)
      return make_issuer_error(fmt::format("answered {}", code));
    return {cause, fmt::format("The issuer would not exchange the user's token ({}).", code)};
  }
  return make_issuer_error(fmt::format("answered {}", status));
}

Duration parse_lifetime(const boost::json::object& response, std::string_view token, Time now) {
  constexpr double max_lifetime_s = 86400, default_lifetime_s = 60;
  std::optional<double> seconds =
      ascii::parse_integer<int>(get_string_member(response, "expires_in"));
  if (const auto* expires_in = response.if_contains("expires_in");
      expires_in != nullptr && expires_in->is_number()) {
    seconds = expires_in->to_number<double>();
  }
  const auto expiry = identity::get_time_claim(identity::read_unverified_claims(token), "exp");
  const double bounded = std::clamp(seconds.value_or(expiry ? max_lifetime_s : default_lifetime_s),
                                    0.0, max_lifetime_s);
  const Duration lifetime(static_cast<Duration::rep>(bounded * 1000));
  return expiry ? std::clamp(*expiry - now, Duration::zero(), lifetime) : lifetime;
}

bool is_usable_token(std::string_view token) {
  return !token.empty() && token.size() <= identity::max_token_bytes && ascii::is_visible(token);
}

http::FetchOptions make_fetch_options(TlsContext::Shared trust) {
  return {.trust = std::move(trust),
          .connect_timeout = std::chrono::seconds(3),
          .read_timeout = std::chrono::seconds(5),
          .max_response_bytes = std::size_t{256} << 10U};
}

}  // namespace

std::string encode_form(
    std::initializer_list<std::pair<std::string_view, std::string_view>> fields) {
  std::string form;
  for (const auto& [name, value] : fields) {
    if (!value.empty())
      form += fmt::format("{}{}={}", form.empty() ? "" : "&", name, percent_encode(value));
  }
  return form;
}

Task<std::expected<Response, http::SendError>> TokenEndpoint::post_form(std::string form) const {
  Request request{
      "POST",
      url,
      {{"Content-Type", "application/x-www-form-urlencoded"}, {"Accept", "application/json"}},
      std::move(form)};
  if (client_secret.empty() || client_auth == policy::ClientAuth::post) {
    const auto client = encode_form({{"client_id", client_id}, {"client_secret", client_secret}});
    if (!client.empty()) request.body += '&' + client;
  } else {
    // RFC 6749, section 2.3.1: the client id and secret are form-encoded first.
    const std::string client = percent_encode(client_id) + ":" + percent_encode(client_secret);
    request.headers.push_back({"Authorization", "Basic " + to_base64(client)});
  }
  const auto options = make_fetch_options(trust);
  co_return co_await http::fetch_response(request, options);
}

Task<std::expected<IssuedToken, CredentialError>> TokenEndpoint::request_token(std::string form,
                                                                               bool for_user,
                                                                               Time now) const {
  const auto response = co_await post_form(std::move(form));
  if (!response)
    co_return std::unexpected(make_issuer_error("did not answer: " + response.error().message));
  const auto fields = parse_json_object(response->body).value_or(boost::json::object());
  if (response->status != 200)
    co_return std::unexpected(parse_token_error(response->status, fields, for_user));

  const std::string_view token = get_string_member(fields, "access_token");
  if (!is_usable_token(token)) {
    co_return std::unexpected(make_issuer_error("gave no usable access_token"));
  }
  co_return IssuedToken{std::string(token), parse_lifetime(fields, token, now)};
}

Task<std::expected<IssuedToken, CredentialError>> TokenEndpoint::request_installation_token(
    std::string app_jwt, Time now) const {
  const Request request{
      "POST",
      url,
      {{"Authorization", "Bearer " + app_jwt}, {"Accept", "application/vnd.github+json"}}};
  const auto options = make_fetch_options(trust);
  const auto response = co_await http::fetch_response(request, options);
  if (!response) {
    co_return std::unexpected(make_issuer_error("did not answer: " + response.error().message));
  }
  const auto fields = parse_json_object(response->body).value_or(boost::json::object());
  const std::string_view token = get_string_member(fields, "token");
  const auto expires_at = parse_time(get_string_member(fields, "expires_at"));
  if (response->status / 100 != 2 || !is_usable_token(token) || !expires_at) {
    co_return std::unexpected(make_issuer_error(fmt::format(
        "answered {} without a token; check github_app.app_id, installation_id and the private key",
        response->status)));
  }
  co_return IssuedToken{std::string(token), std::max(*expires_at - now, Duration::zero())};
}

}  // namespace holdpoint::upstream
