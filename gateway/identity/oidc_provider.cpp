#include "gateway/identity/oidc_provider.hpp"

#include "gateway/identity/claims.hpp"
#include "gateway/identity/discovery.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/json_fields.hpp"

namespace holdpoint::identity {

Task<Expected<Endpoints>> OidcProvider::get_endpoints() {
  std::unique_lock lock(mutex_);
  if (discovered_ && Instant::clock::now() < discovered_until_) co_return *discovered_;
  lock.unlock();
  auto found = co_await discover_endpoints(verifier_.get_issuer().issuer, trust_);
  if (found && (found->authorization.empty() || found->token.empty())) {
    found = std::unexpected(
        Error{"the provider gives no https authorization_endpoint and token_endpoint"});
  }
  lock.lock();
  // Sign-in is unauthenticated, so failures are cached too.
  discovered_until_ =
      Instant::clock::now() + (found ? verifier_.get_issuer().refresh : std::chrono::seconds(1));
  discovered_ = found;
  lock.unlock();
  co_return found;
}

Task<std::expected<approval::Principal, HttpError>> OidcProvider::verify_id_token(
    std::string token, std::string nonce, Time now, std::string access_token) const {
  const auto jwt = Jwt::parse(token);
  if (!jwt) co_return std::unexpected(make_token_error("it is not a signed JWT"));
  auto caller = co_await verifier_.verify_token(*jwt, now);
  if (!caller) co_return std::unexpected(caller.error());
  if (caller->principal.kind != approval::Principal::Kind::person)
    co_return std::unexpected(make_token_error("it is an agent's"));
  if (nonce.empty() ||
      !constant_time_equals(get_string_member(jwt->get_claims(), "nonce"), nonce)) {
    co_return std::unexpected(make_token_error("it belongs to another sign-in"));
  }
  const bool names_party = jwt->get_claims().contains("azp") || caller->audiences.size() > 1;
  if (names_party &&
      get_string_member(jwt->get_claims(), "azp") != verifier_.get_issuer().approver_audience) {
    co_return std::unexpected(make_token_error("it was issued to another client"));
  }
  // By default, Keycloak puts roles only in the access token.
  const auto access_jwt = caller->principal.roles.empty() ? Jwt::parse(access_token) : std::nullopt;
  if (access_jwt && co_await verifier_.verify_signature(*access_jwt))
    caller->principal.roles = read_access_token_roles(*access_jwt, *jwt, verifier_.get_issuer());
  caller->principal.via = "oidc";
  co_return std::move(caller->principal);
}

}  // namespace holdpoint::identity
