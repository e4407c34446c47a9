#include "gateway/pipeline/request_context.hpp"

#include <fmt/format.h>

#include "gateway/http/url.hpp"
#include "gateway/pipeline/client_error.hpp"
#include "gateway/pipeline/outbound.hpp"
#include "policy/base/web_url.hpp"

namespace holdpoint::pipeline {

HttpError make_forbidden_address_error(RequestContext& call, const http::SendError& error) {
  call.verdict.kind = policy::Verdict::Kind::deny;
  call.is_host_denied = true;
  return make_denial(
      fmt::format("{}, which a wildcard in `tunnels` does not cover.", error.message));
}

HttpError to_http_error(const upstream::CredentialError& error) {
  using Cause = upstream::CredentialError::Cause;
  if (error.cause == Cause::refused) return make_denial(error.message);
  if (error.cause == Cause::issuer_failed) return {502, "upstream_failed", error.message};
  return {401, "unauthenticated", error.message};
}

Response render_error(RequestContext& call, HttpError error) {
  call.code = error.code;
  if (error.code == "policy_denied") {
    // The message may quote a part of the request target.
    if (call.caller && !contains_credential(call, call.stream.get_target(), true) &&
        !contains_credential(call, error.message)) {
      call.denial_reason = error.message;
    }
    // Many clients show only the message.
    error.message += fmt::format(" (request id {})", call.stream.get_request_id());
  }
  if (auto& attributes = call.verdict.attributes; attributes.protocol == policy::Protocol::aws) {
    attributes.aws_error_format = policy::detect_aws_error_format(
        call.get_api().auth.aws.service, call.get_query(), call.stream.get_headers());
  }
  Response response = render_error_for_client(call, error);
  if (call.trace) {
    response.headers.push_back(
        {"Holdpoint-Trace-Id", std::string(std::string_view(call.trace->context.trace_id))});
  }
  if (call.is_host_denied) {
    response.headers.push_back(
        {"Holdpoint-Denied-Host", http::format_host_port(call.proxy->host, call.proxy->port)});
  }
  return response;
}

std::string get_gateway_url(const RequestContext& call) {
  if (call.proxy) return call.snapshot.urls.agents;
  const auto& configured = call.snapshot.config.public_url.agents;
  if (!configured.empty() && !call.is_on_api_port) return configured;
  // These headers are unverified, but they affect only this caller's response.
  const auto get_first_value = [&](std::string_view name, std::string_view fallback) {
    return ascii::trim(
        ascii::split_once(call.stream.get_header(name).value_or(fallback), ',').first);
  };
  auto url = fmt::format(
      "{}://{}", get_first_value("X-Forwarded-Proto", call.stream.is_tls() ? "https" : "http"),
      get_first_value("X-Forwarded-Host", get_first_value("Host", "")));
  const auto parsed = parse_web_url(url);
  return parsed && parsed->target.empty() ? url : call.snapshot.urls.agents;
}

std::string get_api_url(const RequestContext& call) {
  if (call.proxy) return call.upstream->base_url.text;
  return call.is_on_api_port ? get_gateway_url(call)
                             : get_gateway_url(call) + "/" + call.get_api().name;
}

}  // namespace holdpoint::pipeline
