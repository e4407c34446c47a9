#include <fmt/core.h>
#include <re2/re2.h>

#include "policy/base/unicode.hpp"
#include "policy/base/web_url.hpp"
#include "policy/load/readers.hpp"
#include "policy/load/value_readers.hpp"
#include "policy/match/base_url.hpp"

namespace holdpoint::policy {
namespace {

yaml::SecretSource require_secret(const yaml::Fields& fields, std::string_view name) {
  read_env(fields[fmt::format("{}_env", name)]);  // a policy also rejects `true` as a name
  return yaml::require_secret_source(fields, name);
}

// Reads `name`_env or `name`_file, which belong with the `auth` modes in `where`.
yaml::SecretSource read_secret_if(const yaml::Fields& api, std::string_view name, bool is_needed,
                                  std::string_view where) {
  if (is_needed) return require_secret(api, name);
  for (const auto* suffix : {"_env", "_file"}) {
    get_if_allowed(api, fmt::format("{}{}", name, suffix), false, where);
  }
  return {};
}

std::string read_scope(const yaml::Value& value) {
  static const RE2 syntax(R"([!#-\[\]-~]+(?: [!#-\[\]-~]+)*)");
  return read_matching(value, syntax, "ASCII words without \" or \\, joined by single spaces");
}

std::string read_resource(const yaml::Value& value) {
  static const RE2 uri(R"([A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x1F\x7F#]+)");
  auto resource = read_matching(value, uri, "an absolute URI with no fragment");
  if (has_whitespace(resource)) value.report_error("may not contain whitespace");
  return resource;
}

std::string read_identifier(const yaml::Value& value) {
  static const RE2 syntax("[A-Za-z0-9_.-]+");
  return read_matching(value, syntax, "letters, digits and _ . -");
}

Auth::Exchange read_exchange(const yaml::Value& value) {
  const yaml::Fields fields = value.read_map({"audience", "scope", "resource", "allow_actorless"});
  return {.audience = read_word(fields.require_key("audience")),
          .scope = read_scope(fields["scope"]),
          .resource = read_resource(fields["resource"]),
          .allow_actorless = fields["allow_actorless"].read_boolean().value_or(false)};
}

Auth::OAuth2 read_oauth2(const yaml::Value& value) {
  const yaml::Fields fields =
      value.read_map({"token_url_env", "client_id_env", "client_id_file", "client_secret_env",
                      "client_secret_file", "scope", "audience", "resource", "client_auth"});
  return {.token_url_env = read_env(fields.require_key("token_url_env")),
          .client_id = require_secret(fields, "client_id"),
          .client_secret = require_secret(fields, "client_secret"),
          .scope = read_scope(fields["scope"]),
          .audience = read_word(fields["audience"]),
          .resource = read_resource(fields["resource"]),
          .client_auth = fields["client_auth"]
                             .read_choice<ClientAuth>({"basic", "post"})
                             .value_or(ClientAuth::basic)};
}

Auth::GithubApp read_github_app(const yaml::Value& value) {
  const yaml::Fields fields =
      value.read_map({"app_id", "installation_id", "private_key_file", "token_url"});
  Auth::GithubApp app{.app_id = read_identifier(fields.require_key("app_id")),
                      .installation_id = read_identifier(fields.require_key("installation_id")),
                      .private_key_file = read_string(fields.require_key("private_key_file")),
                      .token_url = read_string(fields["token_url"])};
  if (const auto url = parse_web_url(app.token_url);
      !url || !(url->tls || is_private_host(url->host))) {
    fields["token_url"].report_error("must be an https URL");
  }
  return app;
}

Auth::Google read_google(const yaml::Value& value) {
  const yaml::Fields fields = value.read_map({"key_file", "scope"});
  return {read_string(fields.require_key("key_file")), read_scope(fields.require_key("scope"))};
}

Auth::Aws read_aws(const yaml::Value& value) {
  static const RE2 name("[a-z0-9.-]+");
  const yaml::Fields fields = value.read_map(
      {"service", "region", "access_key_id_env", "access_key_id_file", "secret_access_key_env",
       "secret_access_key_file", "session_token_env", "session_token_file"});
  return {read_matching(fields.require_key("service"), name, "a signing name, such as s3"),
          read_matching(fields.require_key("region"), name, "a region, such as us-east-1"),
          require_secret(fields, "access_key_id"), require_secret(fields, "secret_access_key"),
          yaml::read_secret_source(fields, "session_token")};
}

void read_basic(const yaml::Fields& api, Auth& auth) {
  static const RE2 username(R"([^:\x00-\x1F\x7F]+)");
  const bool is_basic = auth.mode == Auth::Mode::basic;
  const auto literal = get_if_allowed(api, "username", is_basic, "auth: basic");
  auth.literal_username = read_matching(literal, username, "text without a colon");
  auth.username = read_secret_if(api, "username", is_basic && !literal,
                                 literal ? "auth: basic, and not beside username" : "auth: basic");
  auth.password = read_secret_if(api, "password", is_basic, "auth: basic");
}

void read_extra_header(const yaml::Value& value, Auth& auth) {
  static const RE2 header_value("[!-~](?:[ -~]*[!-~])?");
  const yaml::Fields fields = value.read_map({"name", "value", "value_env", "value_file"});
  Auth::ExtraHeader header{read_header_name(fields.require_key("name")),
                           read_matching(fields["value"], header_value, "one line of ASCII text"),
                           yaml::read_secret_source(fields, "value")};
  if (fields.has_key("value") == (fields.has_key("value_env") || fields.has_key("value_file"))) {
    fields.report_error("needs exactly one of value, value_env and value_file");
  }
  if (!header.name.empty() && auth.is_reserved_header(header.name)) {
    fields["name"].report_error("is a header that the gateway already sets");
  } else if (ascii::istarts_with(header.name, "Content-") ||
             ascii::iequals(header.name, "X-Amz-Target")) {
    fields["name"].report_error("may not be a header that changes how the call is read");
  }
  auth.extra_headers.push_back(std::move(header));
}

}  // namespace

Auth read_auth(const yaml::Fields& api) {
  using enum Auth::Mode;
  const auto index = api.require_key("auth").read_choice_index(Auth::mode_names);
  if (!index) return {.mode = bearer};  // the valid keys are unknown, so none is checked
  const auto mode = static_cast<Auth::Mode>(*index);
  const auto require_for = [&](Auth::Mode owner, std::string_view key) {
    return require_if(api, key, mode == owner,
                      fmt::format("auth: {}", Auth::mode_names[std::to_underlying(owner)]));
  };
  const bool is_in_url = mode == query || mode == path;
  const bool is_delegated = mode == forward || mode == exchange;

  Auth auth{.mode = mode,
            .token = read_secret_if(api, "token", mode == bearer || mode == header || is_in_url,
                                    "auth: bearer, header, query or path"),
            .token_param = read_identifier(require_for(query, "token_param")),
            .forward_audience = read_word(
                get_if_allowed(api, "forward_audience", mode == forward, "auth: forward")),
            .exchange = read_exchange(require_for(exchange, "exchange")),
            .oauth2 = read_oauth2(require_for(oauth2, "oauth2")),
            .github_app = read_github_app(require_for(github_app, "github_app")),
            .google = read_google(require_for(google_service_account, "google")),
            .aws = read_aws(require_for(aws_sigv4, "aws"))};
  read_basic(api, auth);
  const auto token_header = require_for(header, "token_header");
  const auto forward_header =
      get_if_allowed(api, "forward_header", is_delegated, "auth: forward or exchange");
  auth.header = read_header_name(is_delegated ? forward_header : token_header, is_delegated);
  if (auth.header.empty() && mode != none && !is_in_url) auth.header = "Authorization";
  for (const yaml::Value& item : api["extra_headers"].read_list()) read_extra_header(item, auth);
  return auth;
}

}  // namespace holdpoint::policy
