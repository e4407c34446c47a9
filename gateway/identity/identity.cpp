#include "gateway/identity/identity.hpp"

#include <atomic>
#include <map>

#include "gateway/config/values.hpp"
#include "gateway/identity/caller_cache.hpp"
#include "gateway/identity/credential_headers.hpp"
#include "gateway/identity/directory.hpp"
#include "gateway/identity/oidc_provider.hpp"
#include "gateway/identity/verifier.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/json_fields.hpp"

namespace holdpoint::identity {

using approval::Principal;

struct Identity::State {
  explicit State(const config::Config& config)
      : directory(std::make_shared<const Directory>(config)) {}

  [[nodiscard]] const Verifier* find_verifier(std::string_view issuer) const {
    const auto found = verifiers.find(issuer);
    return found == verifiers.end() ? nullptr : &found->second;
  }

  // Returns this thread's cache, which is cleared when a different Identity uses it.
  [[nodiscard]] CallerCache& get_thread_cache() const {
    thread_local CallerCache callers(std::size_t{32} << 20U);
    thread_local std::uint64_t owner = 0;
    if (std::exchange(owner, serial) != serial) callers.clear();
    return callers;
  }

  static inline std::atomic<std::uint64_t> last_serial = 0;
  std::uint64_t serial = ++last_serial;
  std::shared_ptr<const Directory> directory;
  std::map<std::string, Verifier, std::less<>> verifiers;
  std::unique_ptr<OidcProvider> sign_in;
};

namespace {

// A configured key, or an unverified JWT that names a configured issuer.
struct ParsedCredential {
  std::string text;
  const config::Key* key = nullptr;
  std::optional<Jwt> jwt;
  const Verifier* verifier = nullptr;
  bool in_authorization = false, in_api_key = false;
};

HttpError make_forbidden_error(std::string message) {
  return {403, "policy_denied", std::move(message)};
}

// SDKs send placeholders in unused credential headers, so unrecognized values are ignored.
std::expected<ParsedCredential, HttpError> parse_credential(
    const Identity::State& state, const CredentialHeaders& credential_headers) {
  if (credential_headers.has_duplicate) {
    return std::unexpected(HttpError::make_unauthenticated(
        "Authorization, X-Api-Key and Holdpoint-Requester may each come only once."));
  }
  std::vector<std::string> texts = extract_credentials(credential_headers.authorization);
  texts.emplace_back(credential_headers.api_key);
  ParsedCredential found;
  auto unknown = HttpError::make_unauthenticated(
      "The credential is not a key or a token that this gateway knows.");
  for (const std::string& text : texts) {
    if (text.empty()) continue;
    ParsedCredential next{text, state.directory->find_key(to_hex(compute_sha256(text)))};
    if (next.key == nullptr) next.jwt = Jwt::parse(text);
    if (next.jwt) {
      next.verifier = state.find_verifier(get_string_member(next.jwt->get_claims(), "iss"));
      unknown = make_token_error("its issuer is not configured");
    } else if (next.key == nullptr && !read_unverified_claims(text).empty()) {
      unknown = make_token_error("it is over 16 KiB, malformed, or not signed with RS, PS or ES");
    }
    if (next.key == nullptr && next.verifier == nullptr) continue;
    if (found.text.empty()) found = std::move(next);
    if (found.text != text)
      return std::unexpected(HttpError::make_unauthenticated("Send one credential, not two."));
    (&text == &texts.back() ? found.in_api_key : found.in_authorization) = true;
  }
  if (!found.text.empty()) return found;
  if (credential_headers.authorization.empty() && credential_headers.api_key.empty()) {
    return std::unexpected(HttpError::make_unauthenticated(
        "Send your Holdpoint key or token in Authorization or X-Api-Key."));
  }
  return std::unexpected(unknown);
}

std::expected<void, HttpError> apply_requester_header(const config::Key* key,
                                                      std::string_view requester,
                                                      Principal& principal) {
  const bool accepts_requester_header =
      key != nullptr && (key->acts_for == "*" || key->kind == config::Key::Kind::frontend);
  if (!accepts_requester_header) {
    if (requester.empty()) return {};
    return std::unexpected(make_forbidden_error(
        "Holdpoint-Requester is only for a frontend's key, or an agent's with acts_for \"*\"."));
  }
  if (!config::is_name(requester)) {
    return std::unexpected(HttpError::make_unauthenticated(
        "With this key, Holdpoint-Requester must name the person, in at most 256 "
        "bytes of UTF-8."));
  }
  principal.person = requester;
  return {};
}

bool is_allowed_in_scope(const Caller& caller, AuthScope scope) {
  return scope == AuthScope::approvals || caller.principal.kind == Principal::Kind::agent;
}

}  // namespace

Identity::Identity(std::unique_ptr<const State> state) : state_(std::move(state)) {}
Identity::~Identity() = default;

Expected<Identity::Shared> Identity::create(const config::Config& config, TlsContext::Shared trust,
                                            const Identity* previous) {
  if (config.keys.empty() && config.jwt.empty()) {
    return std::unexpected(Error{
        config.file.string() +
        ": it has no keys and no jwt, so nobody could call; add a key with `holdpoint keys add`"});
  }
  const State* const before = previous != nullptr ? previous->state_.get() : nullptr;
  auto state = std::make_unique<State>(config);
  for (const auto& issuer : config.jwt) {
    auto verifier = Verifier::create(
        issuer, trust, before != nullptr ? before->find_verifier(issuer.issuer) : nullptr);
    if (!verifier) return std::unexpected(verifier.error());
    state->verifiers.emplace(issuer.issuer, std::move(*verifier));
  }
  if (config.inbox.oidc) {
    const bool had_sign_in = before != nullptr && before->sign_in;
    auto verifier = Verifier::create(config.inbox.oidc->provider, trust,
                                     had_sign_in ? &before->sign_in->get_verifier() : nullptr);
    if (!verifier) return std::unexpected(verifier.error());
    state->sign_in = std::make_unique<OidcProvider>(std::move(*verifier), std::move(trust));
  }
  return std::make_shared<const Identity>(std::move(state));
}

Identity::Shared Identity::with_principals(const config::Config& config,
                                           const TlsContext::Shared& trust) const {
  const auto recreate = [&](const config::Issuer& issuer, const Verifier& current) {
    return Verifier::create(issuer, trust, &current).value_or(current.with_issuer(issuer));
  };
  auto state = std::make_unique<State>(config);
  for (const auto& issuer : config.jwt) {
    state->verifiers.emplace(issuer.issuer,
                             recreate(issuer, *state_->find_verifier(issuer.issuer)));
  }
  if (config.inbox.oidc) {
    state->sign_in = std::make_unique<OidcProvider>(
        recreate(config.inbox.oidc->provider, state_->sign_in->get_verifier()), trust);
  }
  return std::make_shared<const Identity>(std::move(state));
}

std::shared_ptr<const Directory> Identity::get_directory() const { return state_->directory; }

SharedCaller Identity::find_cached_caller(HeaderViews headers, AuthScope scope, Time now) const {
  const auto credential_headers = CredentialHeaders::from_headers(headers);
  const SharedCaller* const caller = credential_headers.has_duplicate
                                         ? nullptr
                                         : state_->get_thread_cache().find(credential_headers, now);
  return caller != nullptr && is_allowed_in_scope(**caller, scope) ? *caller : nullptr;
}

Task<std::expected<SharedCaller, HttpError>> Identity::authenticate_caller(HeaderViews headers,
                                                                           AuthScope scope,
                                                                           Time now) const {
  if (auto known = find_cached_caller(headers, scope, now)) co_return known;
  const auto header_views = CredentialHeaders::from_headers(headers);
  const std::string authorization(header_views.authorization), api_key(header_views.api_key),
      requester(header_views.requester);
  auto found = parse_credential(*state_, header_views);
  if (!found) co_return std::unexpected(found.error());

  CachedCaller cached;
  Caller caller;
  if (found->key != nullptr) {
    caller = {.principal = state_->directory->get_key_principal(*found->key),
              .apis = found->key->apis,
              .key_sha256 = found->key->sha256};
  } else {
    // Read before verification, so that a concurrent key removal invalidates the cache entry.
    cached.key_generation = &found->verifier->get_key_set().get_key_generation();
    cached.cached_key_generation = *cached.key_generation;
    auto verified = co_await found->verifier->verify_token(*found->jwt, now);
    if (!verified) co_return std::unexpected(verified.error());
    caller = std::move(*verified);
    state_->directory->apply_roles(caller.principal);
  }
  if (!is_allowed_in_scope(caller, scope))
    co_return std::unexpected(make_forbidden_error(
        "This credential decides approvals, and so cannot make calls. Use an agent's."));
  if (auto named = apply_requester_header(found->key, requester, caller.principal); !named)
    co_return std::unexpected(named.error());

  caller.credential = std::move(found->text);
  caller.in_authorization = found->in_authorization;
  caller.in_api_key = found->in_api_key;
  cached.caller = std::make_shared<const Caller>(std::move(caller));
  state_->get_thread_cache().insert({authorization, api_key, requester}, cached, now);
  co_return std::move(cached.caller);
}

void Identity::refresh_keys() const {
  for (const auto& [issuer, verifier] : state_->verifiers) verifier.get_key_set().refresh_if_due();
  if (state_->sign_in) state_->sign_in->get_verifier().get_key_set().refresh_if_due();
}

std::optional<Principal> Identity::find_person_by_key(std::string_view sha256_hex) const {
  const auto* key = state_->directory->find_key(std::string(sha256_hex));
  if (key == nullptr || key->kind != config::Key::Kind::person) return std::nullopt;
  return state_->directory->get_key_principal(*key);
}

std::optional<Principal> Identity::find_person(std::string_view tenant, std::string_view id) const {
  return state_->directory->find_person(tenant, id);
}

std::optional<Principal> Identity::find_slack_user(std::string_view user_id) const {
  return state_->directory->find_slack_user(user_id);
}

Task<Expected<Endpoints>> Identity::get_sign_in_endpoints() const {
  if (!state_->sign_in) co_return std::unexpected(Error{"inbox.oidc is not configured"});
  co_return co_await state_->sign_in->get_endpoints();
}

Task<std::expected<Principal, HttpError>> Identity::verify_id_token(
    std::string token, std::string nonce, Time now, std::string access_token) const {
  if (!state_->sign_in) co_return std::unexpected(make_token_error("inbox.oidc is not configured"));
  auto person = co_await state_->sign_in->verify_id_token(std::move(token), std::move(nonce), now,
                                                          std::move(access_token));
  if (person) state_->directory->apply_roles(*person);
  co_return person;
}

}  // namespace holdpoint::identity
