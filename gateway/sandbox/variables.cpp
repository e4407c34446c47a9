#include "gateway/sandbox/variables.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "policy/base/ascii.hpp"

namespace holdpoint::sandbox {
namespace {

constexpr std::array removed_variables{"HOLDPOINT_AGENT_KEY", "HOLDPOINT_TOKEN", "SSH_AUTH_SOCK"};
// Replaced by placeholders if they are set, whether or not the policy names them.
constexpr std::array common_credential_variables{"GH_TOKEN",
                                                 "GITHUB_TOKEN",
                                                 "GH_ENTERPRISE_TOKEN",
                                                 "GITHUB_ENTERPRISE_TOKEN",
                                                 "GITLAB_TOKEN",
                                                 "AWS_ACCESS_KEY_ID",
                                                 "AWS_SECRET_ACCESS_KEY",
                                                 "AWS_SESSION_TOKEN",
                                                 "AZURE_CLIENT_SECRET",
                                                 "ANTHROPIC_API_KEY",
                                                 "ANTHROPIC_AUTH_TOKEN",
                                                 "CLAUDE_CODE_OAUTH_TOKEN",
                                                 "OPENAI_API_KEY",
                                                 "GEMINI_API_KEY",
                                                 "NPM_TOKEN",
                                                 "VAULT_TOKEN",
                                                 "PGPASSWORD"};

// A shorter value, such as a user name, could be part of PATH or HOME.
constexpr std::size_t min_searched_secret_bytes = 16;

// Some SDKs check the prefix of a key before they send it.
std::string make_placeholder(std::string_view variable) {
  constexpr std::array prefixes{std::pair("SLACK", "xoxb-"), std::pair("STRIPE", "sk_test_"),
                                std::pair("ANTHROPIC", "sk-ant-"), std::pair("OPENAI", "sk-")};
  const auto* const found =
      std::ranges::find_if(prefixes, [&](const auto& row) { return variable.contains(row.first); });
  return std::string(found == prefixes.end() ? "" : found->second) + "placeholder";
}

// The form that `holdpoint keys add` generates.
bool is_generated_key(std::string_view value) {
  return value.size() == 51 && value.starts_with("hp_") &&
         value.find_first_not_of("0123456789abcdef", 3) == std::string_view::npos;
}

}  // namespace

Variables build_variables(const Profile& profile) {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto [name, value] = ascii::split_once(*entry, '=');
    variables.emplace(name, value);
  }
  auto placeholder_names = profile.credential_variables;
  for (const auto* name : common_credential_variables) {
    if (variables.contains(name)) placeholder_names.emplace_back(name);
  }
  auto names = placeholder_names;
  names.append_range(removed_variables);
  names.append_range(profile.secret_variables);
  std::vector<std::string> secrets;
  for (const auto& name : names) {
    const auto removed = variables.extract(name);
    if (removed && removed.mapped().size() >= min_searched_secret_bytes) {
      secrets.emplace_back(ascii::trim(removed.mapped()));
    }
  }
  // The same secret is often exported under a second name.
  std::erase_if(variables, [&](const auto& variable) {
    return is_generated_key(variable.second) ||
           std::ranges::any_of(secrets, [&](const std::string& secret) {
             return !secret.empty() && variable.second.contains(secret);
           });
  });
  for (const auto& name : placeholder_names) variables[name] = make_placeholder(name);
  return variables;
}

void set_proxy_variables(Variables& variables, const Profile& profile, const ProxySettings& proxy) {
  // Direct loopback connections reach the command's own servers.
  const std::string no_proxy = profile.proxies_loopback ? "" : "localhost,127.0.0.1,::1";
  std::erase_if(variables, [](const auto& variable) {
    const auto name = ascii::to_lower(variable.first);
    return name == "all_proxy" || (name.starts_with("npm_config_") &&
                                   (name.ends_with("proxy") || name.ends_with("cafile")));
  });
  for (const auto* name : {"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy",
                           "npm_config_proxy", "npm_config_https_proxy"}) {
    variables[name] = proxy.url;
  }
  for (const auto* name : {"NO_PROXY", "no_proxy"}) variables[name] = no_proxy;
  // These replace the trust store, so hosts under `tunnels` need the system's roots in the file.
  for (const auto* name :
       {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE",
        "PIP_CERT", "npm_config_cafile", "CARGO_HTTP_CAINFO", "DENO_CERT", "NIX_SSL_CERT_FILE",
        "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE"}) {
    variables[name] = proxy.ca_bundle_file;
  }
  variables["NODE_EXTRA_CA_CERTS"] = proxy.ca_file;
  variables["NODE_USE_ENV_PROXY"] = "1";
  variables["GIT_HTTP_PROXY_AUTHMETHOD"] = "basic";
}

}  // namespace holdpoint::sandbox
