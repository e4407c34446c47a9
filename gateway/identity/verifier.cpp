#include "gateway/identity/verifier.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "gateway/identity/claims.hpp"
#include "policy/base/file.hpp"
#include "policy/base/json_fields.hpp"

namespace holdpoint::identity {
namespace {

enum class Signature : std::uint8_t { good, bad, unknown_key, no_keys };

Signature check_signature(const Jwt& jwt, const KeySet::Keys& keys) {
  if (!keys) return Signature::no_keys;
  Signature found = Signature::unknown_key;
  for (const PublicKey& key : *keys) {
    const bool both_named = !key.id.empty() && !jwt.get_key_id().empty();
    if (both_named && key.id != jwt.get_key_id()) continue;
    if (jwt.is_signed_by(key)) return Signature::good;
    if (both_named) found = Signature::bad;
  }
  return found;
}

}  // namespace

HttpError make_token_error(std::string_view reason) {
  return HttpError::make_unauthenticated(fmt::format("The token is refused: {}.", reason));
}

Expected<Verifier> Verifier::create(const config::Issuer& issuer, const TlsContext::Shared& trust,
                                    const Verifier* previous) {
  if (issuer.public_key_file.empty()) {
    const bool same = previous != nullptr && previous->issuer_.issuer == issuer.issuer;
    return Verifier(
        issuer, std::make_shared<KeySet>(issuer, trust, same ? previous->keys_.get() : nullptr));
  }
  const auto pem = read_file(issuer.public_key_file);
  if (!pem) return std::unexpected(pem.error());
  auto keys = parse_pem_keys(*pem);
  if (!keys)
    return std::unexpected(Error{issuer.public_key_file.string() + ": " + keys.error().message});
  return Verifier(issuer, std::make_shared<KeySet>(std::move(*keys)));
}

Task<std::expected<void, HttpError>> Verifier::verify_signature(const Jwt& jwt) const {
  if (get_string_member(jwt.get_claims(), "iss") != issuer_.issuer)
    co_return std::unexpected(make_token_error("it is from another issuer"));
  if (!std::ranges::contains(config::signing_algorithms, jwt.get_algorithm()) ||
      (!issuer_.algorithms.empty() &&
       !std::ranges::contains(issuer_.algorithms, jwt.get_algorithm()))) {
    co_return std::unexpected(make_token_error("its algorithm is not allowed"));
  }
  Signature signature = check_signature(jwt, keys_->get_keys());
  if (signature == Signature::unknown_key || signature == Signature::no_keys) {
    co_await keys_->fetch_for_unknown_key();
    signature = check_signature(jwt, keys_->get_keys());
  }
  if (signature == Signature::no_keys) {
    co_return std::unexpected(
        HttpError{503, "issuer_unavailable",
                  "The token cannot be checked: its issuer's keys could not be fetched."});
  }
  if (signature != Signature::good)
    co_return std::unexpected(make_token_error("no key of its issuer has signed it"));
  co_return std::expected<void, HttpError>();
}

Task<std::expected<Caller, HttpError>> Verifier::verify_token(const Jwt& jwt, Time now) const {
  const auto verified = co_await verify_signature(jwt);
  if (!verified) co_return std::unexpected(verified.error());
  auto caller = read_claims(jwt, issuer_, now);
  if (!caller) co_return std::unexpected(make_token_error(caller.error().message));
  co_return std::move(*caller);
}

}  // namespace holdpoint::identity
