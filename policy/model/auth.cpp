#include "policy/model/auth.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "policy/base/ascii.hpp"

namespace holdpoint::policy {

bool Auth::is_reserved_header(std::string_view name) const {
  // CGI servers read an underscore as a hyphen.
  const auto has_name = [&](std::string_view reserved) {
    const auto fold = [](char c) { return c == '_' ? '-' : ascii::to_lower(c); };
    return std::ranges::equal(name, reserved, {}, fold, fold);
  };
  return has_name(header) || std::ranges::any_of(extra_headers, has_name, &ExtraHeader::name) ||
         (mode == Mode::aws_sigv4 && (has_name("X-Amz-Date") || has_name("X-Amz-Security-Token")));
}

bool Auth::has_secret() const {
  return mode != Mode::none || std::ranges::any_of(extra_headers, [](const auto& extra) {
           return !extra.secret.empty();
         });
}

// Stored approvals depend on this text: do not rename or reorder its keys.
std::string Auth::to_canonical_text() const {
  std::string text(mode_names[std::to_underlying(mode)]);
  const auto add_value = [&](std::string_view key, std::string_view value) {
    if (!value.empty()) text += fmt::format(", {}: {}", key, value);
  };
  const auto add_secret = [&](std::string_view name, const SecretSource& source) {
    add_value(fmt::format("{}_{}", name, source.file.empty() ? "env" : "file"), source.get_name());
  };
  add_value("header", header);
  add_secret("token", token);
  add_value("token_param", token_param);
  add_value("username", literal_username);
  add_secret("username", username);
  add_secret("password", password);
  add_value("forward_audience", forward_audience);
  add_value("token_url_env", oauth2.token_url_env);
  add_secret("client_id", oauth2.client_id);
  add_secret("client_secret", oauth2.client_secret);
  add_value("audience", exchange.audience);
  add_value("scope", exchange.scope + oauth2.scope + google.scope);
  add_value("audience", oauth2.audience);
  add_value("resource", exchange.resource + oauth2.resource);
  add_value("allow_actorless", exchange.allow_actorless ? "true" : "");
  add_value("client_auth", oauth2.client_auth == ClientAuth::post ? "post" : "");
  add_value("app_id", github_app.app_id);
  add_value("installation_id", github_app.installation_id);
  add_value("private_key_file", github_app.private_key_file);
  add_value("token_url", github_app.token_url);
  add_value("key_file", google.key_file);
  add_value("service", aws.service);
  add_value("region", aws.region);
  add_secret("access_key_id", aws.access_key_id);
  add_secret("secret_access_key", aws.secret_access_key);
  add_secret("session_token", aws.session_token);
  for (const auto& [name, literal_value, secret] : extra_headers) {
    add_value("extra header", name);
    if (!literal_value.empty()) add_value("value", fmt::format("{:?}", literal_value));
    add_secret("value", secret);
  }
  return text;
}

}  // namespace holdpoint::policy
