#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/base/error.hpp"
#include "policy/base/time.hpp"
#include "policy/model/auth.hpp"

// The contents of holdpoint.yaml. It holds no secret, only the sources of secrets.
// Paths are resolved against the file's directory. An empty string or path means unset.
namespace holdpoint::config {

struct Address {
  std::string host;        // an IP address, without brackets
  std::uint16_t port = 0;  // 0 is any free port
  bool operator==(const Address&) const = default;
};

struct Listen {
  Address agents{"127.0.0.1", 8480}, approvers{"127.0.0.1", 8481};
  std::map<std::string, Address> apis;  // these use the agents' certificate
  bool operator==(const Listen&) const = default;
};

// The externally visible base URLs, with no trailing slash.
struct PublicUrl {
  std::string agents, approvers;
};

struct Certificate {
  std::filesystem::path cert_file, key_file;
};

struct Tls {
  std::optional<Certificate> agents, approvers;
};

// Either `path` or `postgres_url`. PostgreSQL always comes with `key`.
struct Ledger {
  std::filesystem::path path;
  yaml::SecretSource postgres_url, key;
  bool operator==(const Ledger&) const = default;
};

// Counted from the end of an approval.
struct Retention {
  Duration payloads = std::chrono::hours(24), views = std::chrono::days(90);
};

struct Limits {
  std::size_t pending_per_caller = 1000;
  std::size_t parked_bytes_per_agent = std::size_t{256} << 20U;
  std::size_t body_bytes = std::size_t{64} << 20U;
  std::size_t buffer_bytes = std::size_t{512} << 20U;  // all buffered bodies; at least body_bytes
  std::size_t connections = 20000;
  Duration header_timeout = std::chrono::seconds(10), idle_timeout = std::chrono::seconds(75);
};

struct Key {
  enum class Kind : std::uint8_t { agent, person, frontend };

  Kind kind = Kind::agent;
  std::string name, tenant;
  std::string acts_for;            // an agent's: a person, "*" or empty
  std::vector<std::string> apis;   // an agent's: empty for all
  std::vector<std::string> roles;  // a person's
  std::string sha256;              // lower-case hex
  bool operator==(const Key&) const = default;
};

// The YAML key that holds the owner's name for this kind.
constexpr std::string_view to_string(Key::Kind kind) {
  constexpr std::array<std::string_view, 3> names{"agent", "person", "frontend"};
  return names.at(static_cast<std::size_t>(kind));
}

// An entry of `people`. Its roles apply to every sign-in method.
struct Person {
  std::string name, tenant;
  std::vector<std::string> roles;
  std::string slack_user;
  bool operator==(const Person&) const = default;
};

// Each member is a claim's full name or a dotted path.
struct Claims {
  std::string subject = "sub";
  bool has_default_subject = true;  // `sub` was not chosen, so it may be pairwise
  std::string client;               // empty: the first of `client_id`, `azp`, `cid` and `appid`
  std::string roles = "roles";
  std::string tenant;  // required if set; otherwise the optional claim `tenant`
};

inline constexpr std::array<std::string_view, 9> signing_algorithms{
    "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"};

// With neither `jwks_url` nor `public_key_file`, the keys are found by OIDC discovery.
struct Issuer {
  std::string issuer, jwks_url;
  std::filesystem::path public_key_file;
  std::string agent_audience, approver_audience;
  std::string audience_claim = "aud";
  std::vector<std::string> algorithms;  // empty for all of signing_algorithms
  Duration leeway = std::chrono::seconds(30), refresh = std::chrono::minutes(5);
  std::size_t max_act_depth = 5;
  std::string tenant;  // overrides the tenant claim
  Claims claims;
};

// The inbox's sign-in. `provider` is the `jwt` entry of that issuer if there is one, so that a
// person has one id, and its `approver_audience` is the client's id.
struct Oidc {
  Issuer provider;
  std::string client_id;
  yaml::SecretSource client_secret;  // empty for a public client
  std::string scope = "openid profile";
};

struct Inbox {
  Duration session = std::chrono::hours(12);
  std::optional<Oidc> oidc;
};

// The issuer behind `auth: exchange` (RFC 8693).
struct TokenExchange {
  std::string token_url, client_id;
  yaml::SecretSource client_secret;
  policy::ClientAuth client_auth = policy::ClientAuth::basic;
  std::string subject_token_type = "urn:ietf:params:oauth:token-type:access_token";
};

struct Webhook {
  std::string url;
  yaml::SecretSource secret;
  std::string tenant;               // the tenant whose events are sent; "*" for all
  std::vector<std::string> events;  // empty for all
};

// One Slack channel. `people[].slack_user` maps Slack users to people.
struct Slack {
  std::string channel;
  yaml::SecretSource bot_token, signing_secret;
  std::string api_url = "https://slack.com/api";
  std::string tenant;
  std::vector<std::string> apis;  // empty for all
};

struct Config {
  std::filesystem::path file;  // this file
  std::filesystem::path policy;
  std::filesystem::path shadow_policy;  // empty for none
  Listen listen;
  PublicUrl public_url;
  Tls tls;
  Ledger ledger;
  Retention retention;
  std::filesystem::path call_log;  // empty for standard output
  std::filesystem::path upstream_ca_file;
  yaml::SecretSource metrics_token;
  std::string egress_proxy_env;  // empty: HTTPS_PROXY, HTTP_PROXY and NO_PROXY apply
  unsigned threads = 0;          // 0 for count_usable_cpus()
  Duration hold = std::chrono::seconds(25), drain = std::chrono::seconds(30);
  Limits limits;
  std::vector<std::string> auditor_roles, admin_roles;
  std::vector<Key> keys;
  std::vector<Person> people;
  std::vector<Issuer> jwt;
  Inbox inbox;
  std::optional<TokenExchange> token_exchange;
  std::vector<Webhook> webhooks;
  std::vector<Slack> slack;

  // Every file whose change triggers a reload: this one, the policy, certificates and keys.
  [[nodiscard]] std::vector<std::filesystem::path> list_watched_files() const;
};

// Reports each error as a `file:line:column: message` line. Reads no variable and no other file.
[[nodiscard]] Expected<Config> load_config(const std::filesystem::path& file);
[[nodiscard]] Expected<Config> parse_config(std::string_view text,
                                            const std::filesystem::path& file);

// Returns `loaded` with `keys`, `people`, the role lists, `jwt` and `inbox` read from `text`. A
// section that is invalid keeps its loaded value, without the entries that `text` no longer has.
[[nodiscard]] std::optional<Config> parse_identities(std::string_view text, Config loaded);
// Like parse_identities(), for a `text` with a YAML syntax error. Each section that parses alone is
// read, and an entry of `loaded_text` that `text` no longer mentions outside comments is removed.
[[nodiscard]] std::optional<Config> salvage_identities(std::string_view text,
                                                       std::string_view loaded_text, Config loaded);

[[nodiscard]] bool is_valid_yaml(std::string_view text);
// Returns the lines from the top-level key `name` to the next known one, without parsing. The
// result is empty if `name` is absent or repeated.
[[nodiscard]] std::string_view find_section_text(std::string_view text, std::string_view name);
// Returns the `keys` section if it is present and valid, whatever errors the rest of `text` has.
[[nodiscard]] std::optional<std::vector<Key>> parse_keys(std::string_view text);

}  // namespace holdpoint::config
