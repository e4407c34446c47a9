#include "gateway/pipeline/a2a_steps.hpp"

#include "gateway/a2a/local_tasks.hpp"
#include "gateway/a2a/relay.hpp"
#include "gateway/pipeline/evaluate_request.hpp"
#include "gateway/pipeline/hold_request.hpp"
#include "gateway/upstream/response_reader.hpp"
#include "policy/body/body_view.hpp"

namespace holdpoint::pipeline {
namespace {

constexpr std::int64_t max_peer_task_bytes = std::int64_t{1} << 20;

a2a::Call make_a2a_call(const RequestContext& call, policy::Value request) {
  return {call.approval_service,
          call.caller->principal,
          call.get_api().name,
          call.verdict.attributes,
          request,
          get_hold_time(call, http::read_preferences(call.stream.get_headers()))};
}

// Sends the gateway's own request, only to the endpoint that the policy names.
Task<std::optional<std::string>> query_peer(const RequestContext& call, std::string json) {
  const policy::Api& api = call.get_api();
  upstream::UpstreamCall peer_call(*call.upstream, "POST", api.a2a_path, api.timeouts.read);
  if (!co_await peer_call.acquire_credential(call.submission->token, call.now)) {
    co_return std::nullopt;
  }
  http::OutboundRequest& request = peer_call.get_request();
  request.body = json;
  request.headers.push_back({"Content-Type", "application/json"});
  if (!call.verdict.attributes.a2a_legacy) {
    request.headers.push_back(
        {"A2A-Version", call.stream.get_header("A2A-Version").value_or("1.0")});
  }
  if (const auto& requester = call.caller->principal.person;
      !api.requester_header.empty() && !requester.empty()) {
    request.headers.push_back({api.requester_header, requester});
  }
  if (!co_await peer_call.send_request(/*may_retry=*/true)) co_return std::nullopt;
  upstream::ResponseReader response(peer_call, max_peer_task_bytes);
  if (response.is_event_stream()) co_return std::nullopt;
  auto body = co_await response.read_body(api.timeouts.read, api.timeouts.read);
  co_return body ? std::optional(std::move(*body)) : std::nullopt;
}

Task<OptionalError> evaluate_keeping_body(RequestContext& call, policy::BodyView& body) {
  if (is_slow_to_evaluate(call)) co_return co_await evaluate_request_on_worker(call, &body);
  co_return evaluate_request(call, &body);
}

}  // namespace

Task<A2aEvaluation> evaluate_a2a_request(RequestContext& call, std::string& storage) {
  policy::BodyView body;
  OptionalError error = co_await evaluate_keeping_body(call, body);
  const policy::ProtocolAttributes& attributes = call.verdict.attributes;
  if (attributes.rpc_kind != policy::RpcKind::request || !attributes.error.empty()) {
    co_return A2aEvaluation{std::move(error)};
  }

  const a2a::Call a2a_call = make_a2a_call(call, body.get_json_root());
  auto local_result = co_await a2a::handle_local_task(a2a_call);
  if (local_result.response || local_result.body) {
    OptionalError authentication_error = co_await reauthenticate_caller(call);
    if (authentication_error) co_return A2aEvaluation{std::move(authentication_error)};
  }
  if (local_result.response) {
    call.is_evaluated = false;
    call.code = find_header(local_result.response->headers, "Holdpoint-Code").value_or("");
    call.approval_id =
        find_header(local_result.response->headers, "Holdpoint-Approval").value_or("");
    co_await call.stream.send_response(*local_result.response);
    co_return A2aEvaluation{.has_responded = true};
  }
  if (local_result.body && body.get_type().compressed) {
    error = HttpError::make_unreadable_encoding("Send a call about this task uncompressed.");
  } else if (local_result.body) {
    call.body = storage = std::move(*local_result.body);
    call.submission.reset();
    error = co_await evaluate_keeping_body(call, body);
  }

  if (!error && attributes.a2a_decision == policy::A2aDecision::approve && call.submission &&
      call.submission->gate) {
    const a2a::Call approving = make_a2a_call(call, body.get_json_root());
    const a2a::PeerQuery query = [&](std::string json) {
      return query_peer(call, std::move(json));
    };
    co_await a2a::trace_relay(approving, query, call.get_api().redact, *call.submission->gate);
  }
  co_return A2aEvaluation{std::move(error)};
}

Task<Response> render_a2a_error(RequestContext& call, const HttpError& error) {
  call.code = error.code;
  const a2a::Call parked = make_a2a_call(call, {});
  co_return co_await a2a::render_outcome(parked, error);
}

}  // namespace holdpoint::pipeline
