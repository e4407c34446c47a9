#include "gateway/pipeline/pipeline.hpp"

#include <fmt/format.h>

#include "gateway/config/reserved_paths.hpp"
#include "gateway/pipeline/a2a_steps.hpp"
#include "gateway/pipeline/budget_steps.hpp"
#include "gateway/pipeline/call_spans.hpp"
#include "gateway/pipeline/evaluate_request.hpp"
#include "gateway/pipeline/forward_proxy.hpp"
#include "gateway/pipeline/forward_request.hpp"
#include "gateway/pipeline/git_steps.hpp"
#include "gateway/pipeline/hold_request.hpp"
#include "gateway/pipeline/mcp_elicitation.hpp"
#include "gateway/pipeline/mcp_steps.hpp"
#include "gateway/pipeline/resource_metadata.hpp"
#include "gateway/pipeline/s3_buckets.hpp"
#include "gateway/pipeline/vendor_key.hpp"
#include "policy/base/check.hpp"
#include "policy/base/printable.hpp"

namespace holdpoint::pipeline {
namespace {

bool is_ca_certificate_request(const http::ServerStream& stream) {
  return stream.get_target() == "/_holdpoint/ca.pem" && stream.get_tunnel() == nullptr &&
         http::is_retryable_method(stream.get_method());
}

// Returns the API name in the request, even if the policy has no such API.
std::string_view route_request(RequestContext& call, std::string_view port_api) {
  std::string_view name = port_api;
  call.target = call.stream.get_target();
  if (!call.target.starts_with('/')) return {};
  if (port_api.empty()) {
    name = call.target.substr(1, call.target.find_first_of("/?", 1) - 1);
    call.target.remove_prefix(1 + name.size());
  }
  call.upstream = call.snapshot.find_upstream(name);
  if (call.upstream == nullptr) return name;
  call.verdict.attributes.protocol = call.get_api().protocol;
  if (call.get_api().is_s3()) apply_bucket_host(call);
  extract_vendor_key(call);
  return name;
}

Task<OptionalError> authenticate_caller(RequestContext& call) {
  if (call.proxy) co_return co_await authenticate_proxy_caller(call);
  auto authentication = call.vendor_key.empty()
                            ? call.snapshot.identity->authenticate_caller(
                                  call.stream.get_headers(), identity::AuthScope::calls, call.now)
                            : authenticate_vendor_key(call);
  auto caller = co_await authentication;
  if (caller) {
    call.caller = std::move(*caller);
    co_return std::nullopt;
  }
  co_return std::move(caller.error());
}

OptionalError authorize_caller(RequestContext& call, std::string_view api) {
  if (call.upstream == nullptr || !call.caller->can_use_api(api)) {
    call.is_evaluated = true;
    if (api.empty()) return make_denial("Calls take the form METHOD /{api}/{path}.");
    return make_denial(fmt::format(call.upstream == nullptr
                                       ? fmt::runtime("The policy has no API named {}.")
                                       : fmt::runtime("This key may not use the API {}."),
                                   quote_text(api)));
  }
  // Servers disagree on whether the text after # is part of the query.
  if (call.get_query().find('#') != std::string_view::npos) {
    return HttpError::make_malformed("The query holds a raw #. Write it as %23.");
  }
  if (auto mismatch = check_aws_scope(call)) return mismatch;
  const auto control_headers = parse_control_headers(call.stream.get_headers());
  if (!control_headers) return HttpError::make_malformed(control_headers.error().message);
  call.control_headers = *control_headers;
  if (call.proxy && !call.proxy->run.empty()) call.control_headers.run = call.proxy->run;
  call.is_upgrade = is_upgrade_request(call.stream);
  return call.is_upgrade ? check_upgrade(call) : std::nullopt;
}

// Routes, authenticates, reads and evaluates. It is a coroutine of its own, so that its large frame
// is freed before the call waits. `rewritten_body` may back `call.body` afterwards.
Task<OptionalError> authorize_and_evaluate_call(RequestContext& call, std::string_view port_api,
                                                forward_proxy::CertificateAuthority& authority,
                                                std::string& rewritten_body, bool& has_responded) {
  std::string_view api;
  if (!port_api.empty() || !is_proxy_request(call.stream)) {
    api = route_request(call, port_api);
  } else if (auto invalid = parse_proxy_request(call)) {
    co_return invalid;
  }
  call.caller = call.snapshot.identity->find_cached_caller(call.get_credential_headers(),
                                                           identity::AuthScope::calls, call.now);
  OptionalError error;
  if (!call.caller) error = co_await authenticate_caller(call);
  if (error) co_return error;
  if (!call.stream.try_assign_caller(call.caller->principal.tenant, call.caller->principal.actor)) {
    co_return http::make_share_error(http::Resource::connections);
  }
  error = call.approval_service.admit_caller(*call.caller, call.now);
  if (error) co_return error;
  if (call.proxy) {
    select_proxy_upstream(call);
    if (call.upstream == nullptr) {
      has_responded = true;
      error = co_await serve_proxy_request(call, authority);
      ShadowEvaluation::begin_evaluation(call, {});
      co_return error;
    }
    api = call.get_api().name;
    extract_vendor_key(call);
    call.verdict.attributes.protocol = call.get_api().protocol;
  }
  error = authorize_caller(call, api);
  if (error) ShadowEvaluation::begin_evaluation(call, api);
  if (!error) error = co_await read_body(call);
  // The agent may have been frozen while its body was read.
  if (!error && call.body_bytes > 0)
    error = call.approval_service.admit_caller(*call.caller, call.now);
  if (error) co_return error;

  if (has_elicitation_response(call)) co_await strip_elicitation_response(call, rewritten_body);
  if (call.get_api().protocol == policy::Protocol::a2a) {
    auto evaluation = co_await evaluate_a2a_request(call, rewritten_body);
    has_responded = evaluation.has_responded;
    if (has_responded) co_return std::nullopt;
    error = std::move(evaluation.error);
  } else if (is_slow_to_evaluate(call)) {
    error = co_await evaluate_request_on_worker(call);
  } else {
    error = evaluate_request(call);
  }
  if (call.snapshot.shadow_policy) ShadowEvaluation::begin_evaluation(call, api);
  if (call.is_upgrade && call.is_evaluated) {
    if (auto refused = check_upgrade(call)) co_return refused;
  }
  if (!error && call.get_api().protocol == policy::Protocol::mcp) {
    error = co_await check_mcp_request(call);
  }
  co_return error;
}

Task<OptionalError> forward_allowed_request(RequestContext& call) {
  HOLDPOINT_CHECK(call.verdict.kind == policy::Verdict::Kind::allow);
  if (!call.verdict.budgets.empty()) return forward_budgeted_request(call);
  return forward_request(call);
}

// Returns false if the request is not for a metadata document.
Task<bool> send_resource_metadata(RequestContext& call) {
  const auto metadata = render_resource_metadata(call);
  if (metadata) co_await call.stream.send_response(*metadata);
  co_return metadata.has_value();
}

Task<> send_error(RequestContext& call, const HttpError& error) {
  const Response response = render_error(call, error);
  if (call.verdict.attributes.git) co_await discard_git_pack(call.stream);
  co_await call.stream.send_response(response);
}

}  // namespace

bool Pipeline::handles_request(const http::ServerStream& stream) {
  return !stream.get_target().starts_with(config::agents_prefix) ||
         stream.get_tunnel() != nullptr || is_ca_certificate_request(stream);
}

Task<> Pipeline::handle_request(http::ServerStream& stream, std::string_view port_api) {
  return is_ca_certificate_request(stream) ? send_ca_certificate(stream, authority_)
                                           : handle_call(stream, port_api);
}

Task<> Pipeline::handle_call(http::ServerStream& stream, std::string_view port_api) {
  using std::chrono::system_clock;
  const auto start_time = system_clock::now();
  const auto snapshot = get_snapshot_();
  RequestContext call{stream,
                      *snapshot,
                      get_snapshot_,
                      approval_service_,
                      mcp_registry_,
                      !port_api.empty(),
                      std::chrono::floor<Duration>(start_time)};
  if (stream.get_target().starts_with(resource_metadata_path)) {
    if (co_await send_resource_metadata(call)) co_return;
  }
  assign_request_id(call);
  std::string rewritten_body;
  bool has_responded = false;
  OptionalError error = co_await authorize_and_evaluate_call(call, port_api, authority_,
                                                             rewritten_body, has_responded);
  if (!error && !has_responded && call.submission) has_responded = co_await hold_request(call);
  if (!error && !has_responded) error = co_await forward_allowed_request(call);
  if (error) co_await send_error(call, *error);
  if (!call.is_recorded) co_return;

  const auto elapsed = std::chrono::round<std::chrono::microseconds>(
      std::max(system_clock::now() - start_time, system_clock::duration::zero()));
  upstream::CallMetrics& metrics =
      call.upstream != nullptr ? *call.upstream->metrics : unrouted_metrics_;
  metrics.record_call(call.is_evaluated ? static_cast<std::size_t>(call.verdict.kind)
                                        : upstream::CallMetrics::unevaluated_index,
                      elapsed, call.upstream_failed);
  if (call.shadow) co_await call.shadow->finish_evaluation(call);
  call_log_.record_call(call, elapsed);
  if (call.is_traced()) record_call_span(call, start_time, elapsed);
}

}  // namespace holdpoint::pipeline
