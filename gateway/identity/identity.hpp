#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "approval/principal.hpp"
#include "gateway/config/config.hpp"
#include "gateway/identity/caller.hpp"
#include "gateway/net/task.hpp"
#include "gateway/net/tls_context.hpp"
#include "policy/base/error.hpp"
#include "policy/base/message.hpp"

namespace holdpoint::identity {

// `calls` accepts only agents. `approvals` accepts every kind, on either port.
enum class AuthScope : std::uint8_t { calls, approvals };

class Directory;

// From an issuer's discovery document.
struct Endpoints {
  std::string authorization, token, jwks;
  bool is_pairwise_only = false;  // `sub` differs for each client
};

// Authenticates requests. Thread-safe. It must outlive the tasks that it returns.
class Identity {
 public:
  using Shared = std::shared_ptr<const Identity>;

  // Fails if there are no keys and no issuers, or a key file is invalid. Makes no request. `trust`
  // verifies the issuers' certificates. Signing keys fetched by `previous` are reused.
  [[nodiscard]] static Expected<Shared> create(const config::Config& config,
                                               TlsContext::Shared trust,
                                               const Identity* previous = nullptr);

  // Like create(), for a `config` whose issuers are a subset of this one's. It cannot fail: an
  // issuer whose key file is invalid keeps its current keys.
  [[nodiscard]] Shared with_principals(const config::Config& config,
                                       const TlsContext::Shared& trust) const;

  [[nodiscard]] std::shared_ptr<const Directory> get_directory() const;

  // Returns the caller from this thread's cache, without allocating or locking. If the result is
  // null, call authenticate_caller().
  [[nodiscard]] SharedCaller find_cached_caller(HeaderViews headers, AuthScope scope,
                                                Time now) const;

  // Checks Authorization, X-Api-Key and Holdpoint-Requester. Suspends only to fetch an issuer's
  // keys, and does not read `headers` after that.
  Task<std::expected<SharedCaller, HttpError>> authenticate_caller(HeaderViews headers,
                                                                   AuthScope scope, Time now) const;

  // Starts, on the current loop, the key fetches that are due. Call it at start and every second.
  void refresh_keys() const;

  // Returns the person who owns this key, if it is still configured.
  [[nodiscard]] std::optional<approval::Principal> find_person_by_key(
      std::string_view sha256_hex) const;
  // Returns a person from `people` or `keys`, with the roles of both. `via` is empty.
  [[nodiscard]] std::optional<approval::Principal> find_person(std::string_view tenant,
                                                               std::string_view id) const;
  // Like find_person(), by `people[].slack_user`. `via` is "slack".
  [[nodiscard]] std::optional<approval::Principal> find_slack_user(std::string_view user_id) const;

  // For the inbox's sign-in; both fail without `inbox.oidc`. The endpoints are cached.
  Task<Expected<Endpoints>> get_sign_in_endpoints() const;
  // Verifies signature, issuer, audience, times and nonce. Returns a person with `via` "oidc". If
  // `token` has no roles, they are read from `access_token`, of the same token response.
  Task<std::expected<approval::Principal, HttpError>> verify_id_token(
      std::string token, std::string nonce, Time now, std::string access_token = {}) const;

  struct State;
  explicit Identity(std::unique_ptr<const State> state);
  ~Identity();

 private:
  std::unique_ptr<const State> state_;
};

}  // namespace holdpoint::identity
