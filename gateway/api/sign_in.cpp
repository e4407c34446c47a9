#include <array>
#include <utility>

#include "gateway/api/api_request.hpp"
#include "gateway/api/input.hpp"
#include "gateway/identity/directory.hpp"
#include "gateway/inbox/cookie.hpp"
#include "gateway/inbox/oidc.hpp"
#include "gateway/inbox/session.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::api {
namespace {

using approval::Principal;

HttpError make_csrf_error() {
  return {403, "csrf_refused", "This request did not come from the inbox's own page."};
}

HttpError make_no_oidc_error() { return {404, "not_found", "Single sign-on is not configured."}; }

Response add_session_cookie(Response response, const ApiRequest& api_request,
                            const inbox::SessionSecrets& secrets, Duration lifetime) {
  const bool secure = api_request.stream.is_tls() ||
                      api_request.routes.get_settings()->inbox.url.starts_with("https:");
  response.headers.push_back(inbox::build_set_cookie_header(secrets, lifetime, secure));
  return response;
}

// A cross-origin page cannot send this content type without a CORS preflight, which always fails.
bool is_same_origin_request(const http::ServerStream& stream) {
  return ascii::istarts_with(stream.get_header("Content-Type").value_or(""), "application/json");
}

Task<std::expected<Principal, HttpError>> find_session_principal(const ApiRequest& api_request,
                                                                 const ApiSettings& settings) {
  const auto secrets = inbox::read_session_secrets(api_request.stream.get_headers());
  auto person =
      co_await inbox::find_session(api_request.routes.get_ledger(), settings.inbox, secrets);
  if (!person) co_return std::unexpected(approval::make_ledger_unavailable_error());
  if (!*person)
    co_return std::unexpected(
        HttpError{401, "unauthenticated", "The session has ended. Sign in again."});
  co_return std::move(**person);
}

Task<std::expected<identity::Caller, HttpError>> sign_in_by_key(const ApiSettings& settings,
                                                                std::string_view key, Time now) {
  const std::array headers{HeaderView{"X-Api-Key", key}};
  const auto caller = co_await settings.inbox.identity->authenticate_caller(
      headers, identity::AuthScope::approvals, now);
  if (caller && (*caller)->principal.kind == Principal::Kind::person &&
      !(*caller)->key_sha256.empty()) {
    co_return **caller;
  }
  co_return std::unexpected(
      HttpError{401, "unauthenticated", "That is not a person's key of this gateway."});
}

Task<std::expected<identity::Caller, HttpError>> sign_in(const ApiSettings& settings,
                                                         policy::Value body, Time now) {
  if (!body["code"]) co_return co_await sign_in_by_key(settings, body["key"].get_text(), now);
  if (!settings.inbox.config.oidc) co_return std::unexpected(make_no_oidc_error());
  const auto person = co_await inbox::finish_oidc(settings.inbox, body["code"].get_text(),
                                                  body["verifier"].get_text(), now);
  if (!person) co_return std::unexpected(person.error());
  co_return identity::Caller{.principal = *person};
}

}  // namespace

Task<std::expected<void, HttpError>> authenticate_request(ApiRequest& api_request) {
  const auto settings = api_request.routes.get_settings();
  const HeaderViews headers = api_request.stream.get_headers();
  if (api_request.sessions && find_header(headers, inbox::proof_header)) {
    auto person = co_await find_session_principal(api_request, *settings);
    if (!person) co_return std::unexpected(person.error());
    api_request.principal = std::move(*person);
    co_return std::expected<void, HttpError>();
  }
  const Time now = api_request.routes.get_ledger().get_time();
  const auto caller = co_await settings->inbox.identity->authenticate_caller(
      headers, identity::AuthScope::approvals, now);
  if (!caller) {
    const bool lacks_proof = api_request.sessions && inbox::has_session_cookie(headers);
    co_return std::unexpected(lacks_proof ? make_csrf_error() : caller.error());
  }
  if (auto frozen = api_request.routes.get_approval_service().admit_caller(**caller, now)) {
    co_return std::unexpected(std::move(*frozen));
  }
  api_request.principal = (*caller)->principal;
  co_return std::expected<void, HttpError>();
}

Task<ApiResult> get_session(ApiRequest& api_request) {
  const auto settings = api_request.routes.get_settings();
  const auto person = co_await find_session_principal(api_request, *settings);
  if (!person && person.error().status != 401) co_return std::unexpected(person.error());
  std::string json;
  JsonWriter out(json);
  out.begin_object()
      .write_field("oidc", settings->inbox.config.oidc.has_value())
      .write_field("now", format_time(api_request.routes.get_ledger().get_time()));
  if (person) {
    out.write_field("person", person->person)
        .write_field_or_null("tenant", person->tenant)
        .write_array_field("roles", person->roles)
        .write_field("admin", settings->inbox.identity->get_directory()->is_admin(*person));
  }
  out.end_object();
  co_return build_json_response(std::move(json));
}

Task<ApiResult> post_session(ApiRequest& api_request) {
  if (!is_same_origin_request(api_request.stream)) co_return std::unexpected(make_csrf_error());
  const auto body = read_object(api_request.body, {"key", "code", "verifier"});
  if (!body) co_return std::unexpected(body.error());
  const auto settings = api_request.routes.get_settings();
  ledger::Ledger& ledger = api_request.routes.get_ledger();
  const auto caller = co_await sign_in(*settings, body->get_root(), ledger.get_time());
  if (!caller) co_return std::unexpected(caller.error());
  const auto secrets =
      co_await inbox::open_session(ledger, settings->inbox, caller->principal, caller->key_sha256);
  if (!secrets) co_return std::unexpected(approval::make_ledger_unavailable_error());
  std::string json;
  JsonWriter(json).begin_object().write_field("proof", secrets->proof).end_object();
  co_return add_session_cookie(build_json_response(json), api_request, *secrets,
                               settings->inbox.config.session);
}

Task<ApiResult> post_oidc(ApiRequest& api_request) {
  if (!is_same_origin_request(api_request.stream)) co_return std::unexpected(make_csrf_error());
  const auto settings = api_request.routes.get_settings();
  if (!settings->inbox.config.oidc) co_return std::unexpected(make_no_oidc_error());
  const auto flow = co_await inbox::begin_oidc(settings->inbox);
  if (!flow) co_return std::unexpected(HttpError{503, "issuer_unavailable", flow.error().message});
  std::string json;
  JsonWriter out(json);
  out.begin_object().write_field("url", flow->url).write_field("state", flow->state);
  out.write_field("verifier", flow->verifier).end_object();
  co_return build_json_response(std::move(json));
}

Task<ApiResult> delete_session(ApiRequest& api_request) {
  const auto secrets = inbox::read_session_secrets(api_request.stream.get_headers());
  if (secrets.proof.empty()) co_return std::unexpected(make_csrf_error());
  const auto closed = co_await inbox::close_session(api_request.routes.get_ledger(), secrets);
  if (!closed) co_return std::unexpected(approval::make_ledger_unavailable_error());
  co_return add_session_cookie(build_json_response("{}"), api_request, {.proof = secrets.proof},
                               Duration::zero());
}

}  // namespace holdpoint::api
