#include "gateway/upstream/user_token.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "gateway/identity/jose.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/json_fields.hpp"
#include "policy/base/serialization.hpp"

namespace holdpoint::upstream {
namespace {

using approval::Principal;

CredentialError make_refused_error(std::string message) {
  return {CredentialError::Cause::refused, std::move(message)};
}

// Searches the caller's delegation chain, and the `act` claims of the provided token.
bool is_in_actor_chain(std::string_view name, const Principal& caller,
                       const boost::json::object& provided) {
  for (const auto* act = provided.if_contains("act"); act != nullptr && act->is_object();
       act = act->get_object().if_contains("act")) {
    if (get_string_member(act->get_object(), "sub") == name) return true;
  }
  return caller.actor == name || std::ranges::find(caller.chain, name) != caller.chain.end();
}

// A token without `sub` is attributed to the requester. Without a requester, a refreshed token is
// indistinguishable from another user's, so each token is its own owner.
std::string get_token_owner(std::string_view token, const boost::json::object& claims,
                            const Principal& caller) {
  const std::string_view subject = get_string_member(claims, "sub");
  if (subject.empty()) return caller.person.empty() ? serialize(token) : "";
  return subject == caller.person ? "" : serialize(get_string_member(claims, "iss"), subject);
}

}  // namespace

std::string_view strip_auth_scheme(std::string_view value) {
  const std::string_view rest = ascii::trim(ascii::split_once(value, ' ').second);
  return rest.empty() ? value : rest;
}

std::expected<UserToken, CredentialError> find_user_token(const identity::Caller& caller,
                                                          HeaderViews headers,
                                                          std::string_view audience,
                                                          bool allow_own_token, Time now) {
  std::string_view provided;
  for (const auto& [name, value] : headers) {
    if (!ascii::iequals(name, "Holdpoint-Credential")) continue;
    if (!provided.empty() && provided != value)
      return std::unexpected(make_refused_error("Holdpoint-Credential is given twice."));
    provided = value;
  }
  const auto claims = identity::read_unverified_claims(strip_auth_scheme(provided));
  if (!audience.empty() && is_in_actor_chain(audience, caller.principal, claims)) {
    return std::unexpected(make_refused_error(
        fmt::format("This call would loop: {} is already in its delegation chain.", audience)));
  }
  const bool has_key = !caller.key_sha256.empty();
  if (has_key && provided.find(caller.credential) != std::string_view::npos) {
    return std::unexpected(make_refused_error(
        "Holdpoint-Credential is for the user's own credential, and never your Holdpoint key."));
  }
  if (provided.empty() && (has_key || !allow_own_token)) {
    return std::unexpected(make_refused_error(fmt::format(
        "This API acts with the user's own credential: send it in Holdpoint-Credential{}.",
        audience.empty() ? "" : ", or call with a JWT that is meant for it")));
  }
  UserToken token =
      provided.empty()
          ? UserToken{"Bearer " + caller.credential}
          : UserToken{std::string(provided), get_token_owner(provided, claims, caller.principal)};
  if (const auto is_valid = check_user_token(token.text, now); !is_valid)
    return std::unexpected(is_valid.error());
  return token;
}

std::expected<void, CredentialError> check_user_token(std::string_view text, Time now) {
  const auto expiry =
      identity::get_time_claim(identity::read_unverified_claims(strip_auth_scheme(text)), "exp");
  if (!text.empty() && (!expiry || now < *expiry)) return {};
  return std::unexpected(
      CredentialError{CredentialError::Cause::user_token_expired,
                      "The user's token has run out. Repeat the call with a fresh one."});
}

}  // namespace holdpoint::upstream
