#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "gateway/approvals/approval_service.hpp"
#include "gateway/http/send_error.hpp"
#include "gateway/http/server_stream.hpp"
#include "gateway/pipeline/config_snapshot.hpp"
#include "gateway/pipeline/control_headers.hpp"
#include "gateway/pipeline/shadow_policy.hpp"
#include "gateway/protocols/error_response.hpp"
#include "gateway/telemetry/trace_context.hpp"
#include "policy/base/http_error.hpp"
#include "policy/match/evaluate.hpp"

namespace holdpoint::pipeline {

class McpRegistry;

// The destination and the credential of a request to the forward proxy.
struct ProxyRequest {
  bool is_tls = false;
  std::string_view host;
  std::uint16_t port = 0;
  std::string host_storage;  // backs `host` outside a tunnel
  // Proxy-Authorization under the name Authorization, and Holdpoint-Requester.
  std::array<HeaderView, 2> credential_headers;
  std::string_view run;  // in a tunnel, the CONNECT's Holdpoint-Run, which overrides the request's
};

struct CallTrace {
  telemetry::TraceContext context;  // of the call's span, whose id is the request id
  std::optional<telemetry::SpanId> parent_id;
  telemetry::SpanId send_span_id{};
  std::chrono::system_clock::time_point send_start_time;
};

// The state of one call. Each step of the pipeline fills in its section.
struct RequestContext {
  http::ServerStream& stream;
  const ConfigSnapshot& snapshot;  // as of the request's arrival
  const ConfigProvider& get_snapshot;
  approvals::ApprovalService& approval_service;
  McpRegistry& mcp_registry;
  bool is_on_api_port = false;  // the API is at the root of the listener
  Time now;

  // Routing.
  std::optional<ProxyRequest> proxy;
  const upstream::Upstream* upstream = nullptr;
  std::string_view target;     // path and query under the base URL
  bool is_upgrade = false;     // a WebSocket handshake
  std::string target_storage;  // backs `target` after set_target()
  // Authentication.
  std::string vendor_key;  // see vendor_key.hpp
  identity::SharedCaller caller;
  ControlHeaders control_headers;
  // Reading. If `body` is not set, the body is streamed.
  std::optional<std::string_view> body;
  std::string multipart_boundary;
  bool may_be_duplicate = false;  // the call may match an earlier approval, even if it is allowed
  // Evaluation.
  bool is_evaluated = false;
  policy::Verdict verdict;
  bool may_create_mcp_task = false;
  bool elicits_approval = false;  // the response asks the MCP client to open the approval's page
  std::unique_ptr<approvals::Submission> submission;  // set if it goes to `approval_service`
  // Budgets, for a call that no rule gates.
  std::string budget_retry_identity;
  const policy::Budget* exceeded_budget = nullptr;
  std::unique_ptr<approvals::BudgetCharge> budget_charge;  // until the send has a result
  // The call log and metrics.
  bool target_is_loggable = false;  // `target` does not contain the caller's credential
  bool upstream_failed = false;
  bool is_recorded = true;
  bool is_host_denied = false;  // the policy names neither an API nor a tunnel for `proxy`
  std::uint64_t body_bytes = 0;
  std::optional<std::uint64_t> relayed_response_bytes;  // of a tunnel or a WebSocket
  std::string code, approval_id;
  std::unique_ptr<ShadowEvaluation> shadow;  // null without a shadow policy
  std::string denial_reason;
  std::optional<CallTrace> trace;  // set if tracing is on, or the call has a valid traceparent

  // The headers that identify the caller.
  [[nodiscard]] HeaderViews get_credential_headers() const {
    return proxy ? HeaderViews(proxy->credential_headers) : stream.get_headers();
  }
  [[nodiscard]] bool is_traced() const { return trace && trace->context.is_sampled; }
  void set_target(std::string text) { target = target_storage = std::move(text); }
  [[nodiscard]] const policy::Api& get_api() const { return *upstream->api; }
  [[nodiscard]] std::string_view get_path() const { return upstream::get_policy_path(target); }
  [[nodiscard]] std::string_view get_query() const { return ascii::split_once(target, '?').second; }
};

// The result of a step. An error ends the call.
using OptionalError = std::optional<HttpError>;

inline HttpError make_denial(std::string message) {
  return {.status = 403, .code = "policy_denied", .message = std::move(message)};
}
HttpError make_forbidden_address_error(RequestContext& call, const http::SendError& error);
HttpError to_http_error(const upstream::CredentialError& error);

// Renders `error` in the API's protocol, and stores its code and reason for the call log.
Response render_error(RequestContext& call, HttpError error);

// The URLs by which this caller reaches the gateway and the API, without a trailing slash.
std::string get_gateway_url(const RequestContext& call);
std::string get_api_url(const RequestContext& call);

}  // namespace holdpoint::pipeline
