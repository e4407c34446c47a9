#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "policy/yaml/secret_source.hpp"

namespace holdpoint::policy {

// How a client authenticates to an OAuth 2.0 token endpoint.
enum class ClientAuth : std::uint8_t { basic, post };

// Stands for the secret in the base URL, under `auth: path`.
inline constexpr std::string_view path_token_placeholder = "{token}";

// An API's `auth` and the keys that belong to it. File paths are relative to the policy file.
struct Auth {
  using SecretSource = yaml::SecretSource;

  // clang-format off
  enum class Mode : std::uint8_t {
      none, bearer, forward, exchange, header, basic, oauth2, query, path, github_app,
      google_service_account, aws_sigv4};
  static constexpr std::array<std::string_view, 12> mode_names = {
      "none", "bearer", "forward", "exchange", "header", "basic", "oauth2", "query", "path",
      "github_app", "google_service_account", "aws_sigv4"};
  // clang-format on

  struct Exchange {
    std::string audience, scope, resource;
    bool allow_actorless = false;
  };
  struct OAuth2 {
    std::string token_url_env;
    SecretSource client_id, client_secret;
    std::string scope, audience, resource;
    ClientAuth client_auth = ClientAuth::basic;
  };
  struct GithubApp {
    std::string app_id, installation_id, private_key_file, token_url;
  };
  struct Google {
    std::string key_file, scope;
  };
  struct Aws {
    std::string service, region;
    SecretSource access_key_id, secret_access_key, session_token;
  };
  struct ExtraHeader {
    std::string name;
    std::string literal_value;  // empty if `secret` is set
    SecretSource secret;
  };

  Mode mode = Mode::none;
  // The credential's header: `forward_header`, `token_header` or Authorization. Empty for none,
  // query and path.
  std::string header;
  SecretSource token;               // bearer, header, query, path
  std::string token_param;          // query
  SecretSource username, password;  // basic
  std::string literal_username;     // basic, in place of `username`
  std::string forward_audience;     // forward
  Exchange exchange;
  OAuth2 oauth2;
  GithubApp github_app;
  Google google;
  Aws aws;
  std::vector<ExtraHeader> extra_headers;

  // Whether the gateway sets this header, so that the caller's is never forwarded.
  [[nodiscard]] bool is_reserved_header(std::string_view name) const;
  [[nodiscard]] bool has_secret() const;
  // The mode and every key that is set, for the policy hash and `policy diff`.
  [[nodiscard]] std::string to_canonical_text() const;
};

}  // namespace holdpoint::policy
