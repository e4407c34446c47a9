#include <fmt/core.h>

#include <algorithm>

#include "policy/base/unicode.hpp"
#include "policy/load/readers.hpp"
#include "policy/load/value_readers.hpp"
#include "policy/match/header_filter.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::int64_t max_response_bytes = 67108864;
constexpr std::int64_t max_hold_seconds = 3600;
// Larger timeouts are clamped to this value, to avoid overflowing a time point.
constexpr std::int64_t max_timeout_ms = std::int64_t{365} * 86400 * 1000;

std::string read_description(const yaml::Value& value) {
  auto text = read_string(value);
  const auto code_points = decode_code_points(text);
  if (code_points.size() > 300) value.report_error("is longer than 300 characters");
  if (std::ranges::any_of(code_points,
                          [](char32_t c) { return is_control(c) || (c >= 0x80 && c <= 0x9F); })) {
    value.report_error(
        "may not contain a line break or control character; to fold lines, start it with >-");
  }
  return text;
}

// Reads `{path: /literal/path}`.
std::optional<PathTemplate> read_endpoint_path(const yaml::Value& endpoint) {
  const auto value = endpoint.read_map({"path"}).require_key("path");
  auto path = read_template(value);
  if (path && (path->strict.empty() || !path->names.empty() || path->text.contains('*'))) {
    value.report_error("of the endpoint may not be the root or contain a placeholder or *");
  }
  return path;
}

std::vector<std::string> read_response_secrets(const yaml::Value& value) {
  auto names = value.read_text_list();
  const auto is_name_character = [](char c) { return ascii::is_alnum(c) || c == '_' || c == '-'; };
  for (const auto& name : names) {
    if (name.empty() || !std::ranges::all_of(name, is_name_character)) {
      value.report_error(
          "must list member names of letters, digits, _ and -, with no path or wildcard; a name "
          "matches at any depth");
    }
  }
  std::ranges::sort(names);
  return names;
}

void read_base_url(const yaml::Fields& fields, Api& api) {
  api.base_url_env = read_env(fields["base_url_env"]);
  api.base_url = read_string(fields["base_url"]);
  if (!fields.has_key("base_url_env") && !fields.has_key("base_url")) {
    fields.report_error(R"(needs the key "base_url_env" or "base_url")");
  } else if (fields.has_key("base_url_env")) {
    fields["base_url"].report_error("may not be given together with base_url_env");
  }
}

void read_protocol(const yaml::Fields& fields, Api& api) {
  api.protocol =
      static_cast<Protocol>(fields["protocol"].read_choice_index(protocol_names).value_or(0));
  const bool a2a = api.protocol == Protocol::a2a;
  if (const auto path = read_endpoint_path(require_if(fields, "a2a", a2a, "protocol: a2a"))) {
    api.a2a_path = path->text;
  }
  const bool is_http = api.protocol == Protocol::http;
  api.graphql_path =
      read_endpoint_path(get_if_allowed(fields, "graphql", is_http, "protocol: http"));
  api.websocket = fields["websocket"].read_boolean().value_or(false);
  if (api.protocol == Protocol::git &&
      !api.allowed_methods.contains_all({Method::get, Method::post})) {
    fields["allowed_methods"].report_error(
        "must have GET and POST with protocol: git; restrict operations with git: {action}");
  }
  if (api.protocol == Protocol::aws && api.auth.mode != Auth::Mode::aws_sigv4) {
    fields["auth"].report_error("must be aws_sigv4 with protocol: aws");
  }
  if (a2a && api.auth.mode == Auth::Mode::none) {
    fields["auth"].report_error(
        "may not be none with protocol: a2a, as the peer must authenticate the caller");
  }
  const Methods rpc_methods{Method::get, Method::head, Method::post};
  if ((a2a || api.protocol == Protocol::jsonrpc) &&
      !rpc_methods.contains_all(api.allowed_methods)) {
    fields["allowed_methods"].report_error(fmt::format(
        "may contain only GET, HEAD and POST with protocol: {}", to_string(api.protocol)));
  }
}

void read_limits(const yaml::Fields& fields, Api& api) {
  const yaml::Fields timeouts = fields["timeouts_ms"].read_map({"connect", "read"});
  for (const auto& [key, member] :
       {std::pair("connect", &Timeouts::connect), std::pair("read", &Timeouts::read)}) {
    if (const auto count = read_integer(timeouts[key], 1)) {
      api.timeouts.*member = api.hashed_timeouts.*member =
                                 std::chrono::milliseconds(std::min(*count, max_timeout_ms));
    }
  }
  if (const yaml::Fields pages =
          fields["pagination"].read_map({"page_size_param", "max_page_size"})) {
    api.pagination = {read_string(pages.require_key("page_size_param")),
                      read_integer(pages.require_key("max_page_size"), 1).value_or(1)};
  }
  const yaml::Fields limits = fields["limits"].read_map(
      {"max_calls_per_run", "rate_per_minute", "max_response_bytes", "max_concurrent_sends"});
  if (limits && fields["limits"].get_node()->members.empty())
    limits.report_error("must not be empty");
  api.limits = {read_integer(limits["max_calls_per_run"], 1),
                read_integer(limits["rate_per_minute"], 1),
                read_integer(limits["max_response_bytes"], 1, max_response_bytes),
                read_integer(limits["max_concurrent_sends"], 1, 1024)};
  if (const auto seconds = read_integer(fields["hold_s"], 0, max_hold_seconds)) {
    api.hold = std::chrono::seconds(*seconds);
  }
}

void read_added_headers(const yaml::Fields& fields, Api& api) {
  api.requester_header = read_header_name(fields["requester_header"]);
  api.idempotency_header = read_header_name(fields["idempotency_header"]);
  if (!api.requester_header.empty() && api.auth.is_reserved_header(api.requester_header)) {
    fields["requester_header"].report_error("is the header that carries the credential");
  }
  if (!api.idempotency_header.empty() &&
      (api.auth.is_reserved_header(api.idempotency_header) ||
       is_same_header(api.idempotency_header, api.requester_header))) {
    fields["idempotency_header"].report_error(
        "is the header that carries the credential or the requester");
  }
}

}  // namespace

Api read_api(const yaml::Value& value) {
  // clang-format off
  const yaml::Fields fields = value.read_map({
      "description", "base_url_env", "allow_http", "auth", "token_env", "token_header",
      "token_file", "token_param", "username", "username_env", "username_file", "password_env",
      "password_file", "github_app", "google", "aws", "extra_headers",
      "oauth2", "forward_header", "forward_audience", "exchange",
      "requester_header", "idempotency_header", "protocol", "a2a", "openapi", "encoded_slashes",
      "allowed_methods", "allowed_operations", "denied_operations", "approval", "timeouts_ms",
      "pagination", "limits", "redact", "revision", "hold_s", "base_url", "allow_semicolons",
      "graphql", "websocket", "response_secrets", "rewrite_urls", "budgets"});
  // clang-format on
  Api api{.description = read_description(fields["description"]),

          .allow_http = fields["allow_http"].read_boolean().value_or(false),
          .auth = read_auth(fields),
          .openapi = read_string(fields["openapi"]),
          .encoded_slashes = fields["encoded_slashes"].read_boolean().value_or(false),
          .allow_semicolons = fields["allow_semicolons"].read_boolean().value_or(false),
          .rewrite_urls = fields["rewrite_urls"].read_boolean().value_or(false),
          .allowed_methods = read_methods(fields.require_key("allowed_methods"), true),
          .redact = Redaction(fields["redact"].read_text_list()),
          .revision = fields["revision"].read_text().value_or("")};
  api.response_secrets = read_response_secrets(fields["response_secrets"]);
  read_base_url(fields, api);
  read_protocol(fields, api);
  read_limits(fields, api);
  read_added_headers(fields, api);
  api.allowed =
      read_entries(fields["allowed_operations"].read_nonempty_list(), api, EntryKind::allow);
  api.denied = read_entries(fields["denied_operations"].read_list(), api, EntryKind::restriction);
  api.rules = read_rules(fields["approval"], api);
  api.budgets = read_budgets(fields["budgets"], api);
  return api;
}

}  // namespace holdpoint::policy
