#include "gateway/pipeline/submission.hpp"

#include <fmt/format.h>

#include "gateway/pipeline/budget_steps.hpp"
#include "gateway/pipeline/git_steps.hpp"
#include "gateway/pipeline/mcp_send.hpp"
#include "gateway/pipeline/outbound.hpp"
#include "policy/base/serialization.hpp"
#include "policy/evaluation/call_conditions.hpp"
#include "policy/protocols/canonical.hpp"
#include "policy/protocols/revision.hpp"

namespace holdpoint::pipeline {
namespace {

// A standing permission covers only calls with the same operation.
std::string format_operation(const policy::ProtocolAttributes& attributes) {
  std::string operation = attributes.rpc_method;
  if (!attributes.tool.empty()) operation.append(" ").append(attributes.tool);
  for (const auto& field : attributes.graphql_fields) {
    operation +=
        fmt::format("{}{} {}", operation.empty() ? "" : ", ", to_string(field.type), field.name);
  }
  if (!attributes.git) return operation;
  const policy::GitPush& push = attributes.git->push;
  for (const auto& update : push.updates) {
    operation +=
        fmt::format("{}{} {}", operation.empty() ? "" : ", ", to_string(update.action), update.ref);
  }
  for (const auto& option : push.options) operation += fmt::format(", option {:?}", option);
  return push.updates.empty() ? "git fetch" : operation;
}

// Approvers see the ref updates of a git push in place of its binary body.
auto build_approver_view(const RequestContext& call, HeaderViews headers,
                         const policy::BodyView& body) {
  const auto& git = call.verdict.attributes.git;
  const auto& redaction = call.get_api().redact;
  if (!git || !git->is_push)
    return policy::redact_request(call.get_query(), headers, body, redaction);
  const std::string json = format_git_push(git->push, body.get_bytes().size());
  const HeaderView content_type[] = {{"Content-Type", "application/json"}};
  return policy::redact_request(call.get_query(), headers,
                                *policy::BodyView::decode_body(content_type, json), redaction);
}

// What a revision or a standing permission compares with a later call.
void add_comparison_details(const RequestContext& call, const policy::BodyView& body,
                            const policy::CanonicalParts& parts, std::string_view token_owner,
                            approvals::Submission& submission) {
  const auto& api = call.get_api();
  const auto headers = view_headers(submission.request.headers);
  std::string_view content_type = find_header(headers, "Content-Type").value_or("");
  if (!body.get_type().boundary.empty()) content_type = policy::get_media_type(content_type);
  approvals::GateDetails& gate = *submission.gate;
  gate.canonical_headers = serialize(parts.headers, content_type, body.empty(), token_owner);
  gate.revision_text =
      policy::build_revision_text(api.protocol, call.get_query(), body, parts.body);
  if (gate.requirements.standing)
    gate.proposed_when = policy::propose_when(api, body, call.verdict);
}

}  // namespace

OptionalError prepare_submission(RequestContext& call, const policy::BodyView& body) {
  const auto& api = call.get_api();
  const auto& control_headers = call.control_headers;
  const auto token = call.upstream->authenticator->get_user_token(
      *call.caller, call.stream.get_headers(), call.now);
  if (!token) return to_http_error(token.error());
  for (const auto text : {control_headers.reason, control_headers.tool, control_headers.run}) {
    if (contains_credential(call, text))
      return make_credential_leak_error("Holdpoint-Reason, -Tool or -Run");
  }

  auto submission = std::make_unique<approvals::Submission>(
      approvals::Submission{.caller = call.caller->principal,
                            .api = api.name,
                            .request = {std::string(call.stream.get_method()),
                                        std::string(call.target),
                                        {},
                                        std::string(call.body.value_or(""))},
                            .run = std::string(control_headers.run),
                            .tool = std::string(control_headers.tool),
                            .reason = std::string(control_headers.reason),
                            .call_id = std::string(control_headers.call_id),
                            .approval_id = std::string(control_headers.approval_id),
                            .token = token->text});
  if (call.is_traced()) submission->traceparent = format_traceparent(call.trace->context);
  submission->can_abandon = api.protocol == policy::Protocol::mcp;
  Request& request = submission->request;
  http::OutboundRequest outbound;
  add_outbound_headers(call, outbound);
  request.headers = copy_headers(outbound.headers);
  const auto headers = view_headers(request.headers);
  if (api.protocol == policy::Protocol::mcp) {
    submission->token =
        append_mcp_session(token->text, find_header(headers, "Mcp-Session-Id").value_or(""));
  }
  // Adding or removing `requester_header` in the policy must not affect deduplication.
  auto caller_headers = headers;
  std::erase_if(caller_headers,
                [&](const HeaderView& header) { return header.name == api.requester_header; });
  const auto parts =
      policy::build_canonical_parts(api.protocol, caller_headers, body, api.idempotency_header);
  submission->canonical =
      policy::join_canonical_parts(api.protocol, request.method, request.target, parts);
  if (!token->owner.empty()) submission->canonical = serialize(submission->canonical, token->owner);
  submission->idempotency_key =
      call.stream.get_header(api.idempotency_header)
          .value_or(call.stream.get_header("Idempotency-Key").value_or(""));

  if (auto& verdict = call.verdict; verdict.kind == policy::Verdict::Kind::gate) {
    auto approver_view = build_approver_view(call, headers, body);
    if (!approver_view) return approver_view.error();
    auto operation = format_operation(verdict.attributes);
    // RPC calls share one method and path, so the operation is their default summary.
    constexpr std::size_t max_default_summary_bytes = 200;
    if (verdict.summary.empty() && operation.size() <= max_default_summary_bytes) {
      verdict.summary = operation;
    }
    submission->gate = {.requirements = call.upstream->build_requirements(*verdict.rule),
                        .api_hash = call.upstream->policy_hash,
                        .approver_view = std::move(*approver_view),
                        .summary = std::move(verdict.summary),
                        .operation_id = std::string(verdict.operation_id),
                        .operation = std::move(operation)};
    add_comparison_details(call, body, parts, token->owner, *submission);
    submission->gate->has_lookups = verdict.lookups != nullptr;
  }
  if (!call.verdict.budgets.empty()) attach_budgets(call, *submission);
  call.submission = std::move(submission);
  return std::nullopt;
}

}  // namespace holdpoint::pipeline
