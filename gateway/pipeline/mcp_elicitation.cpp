#include "gateway/pipeline/mcp_elicitation.hpp"

#include <algorithm>

#include "gateway/net/event_loop.hpp"
#include "gateway/pipeline/mcp_registry.hpp"
#include "gateway/protocols/message_filter.hpp"
#include "policy/base/search.hpp"
#include "policy/base/serialization.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::pipeline {
namespace {

// A constant, since the repeated call's content identifies the approval.
constexpr std::string_view elicitation_request_state = "holdpoint-approval-elicited";
constexpr int url_elicitation_required = -32042;

// The registry holds these two flags as keys with any owner.
std::string compute_support_key(const RequestContext& call, std::string_view session) {
  return call.mcp_registry.compute_tag("elicitation support " +
                                       serialize(call.get_api().name, session));
}

std::string compute_elicited_key(const RequestContext& call, const std::string& approval_id) {
  return call.mcp_registry.compute_tag("elicited " + approval_id);
}

// The user at the client is the requester. The response in a compressed body would not be stripped.
bool is_elicitable(const RequestContext& call) {
  const auto& attributes = call.verdict.attributes;
  return !attributes.tool.empty() && !attributes.continues_mcp_call &&
         !attributes.uses_sse_transport && call.verdict.rule != nullptr &&
         !call.caller->principal.person.empty() &&
         std::ranges::contains(call.verdict.rule->deciders.approvers, "requester") &&
         !call.stream.get_header("Content-Encoding");
}

}  // namespace

void record_elicitation_support(const RequestContext& call, std::string_view session) {
  if (!call.verdict.attributes.offers_url_elicitation) return;
  call.mcp_registry.record_owner(compute_support_key(call, session), "1");
}

Task<bool> claim_elicitation(const RequestContext& call, std::string approval_id) {
  if (!is_elicitable(call)) co_return false;
  if (!call.verdict.attributes.offers_url_elicitation) {
    const auto session = call.stream.get_header("Mcp-Session-Id");
    if (!session) co_return false;
    const auto supported =
        co_await call.mcp_registry.find_owner(compute_support_key(call, *session));
    if (!supported || supported->empty()) co_return false;
  }
  const std::string key = compute_elicited_key(call, approval_id);
  const auto elicited = co_await call.mcp_registry.find_owner(key);
  if (!elicited || !elicited->empty()) co_return false;
  call.mcp_registry.record_owner(key, "1");
  co_return true;
}

std::string render_elicitation(const RequestContext& call, const HttpError& error) {
  const ApprovalReference approval = error.approval.value_or(ApprovalReference());
  std::string json;
  JsonWriter out(json);
  const auto write_parameters = [&]() -> JsonWriter& {
    return out.begin_object()
        .write_field("mode", "url")
        .write_field("url", approval.url)
        .write_field(
            "message",
            "This tool call needs your approval. Open it in Holdpoint to approve or reject it.");
  };
  out.begin_object()
      .write_field("jsonrpc", "2.0")
      .write_key("id")
      .write_raw(call.verdict.attributes.rpc_id);
  // Only the 2026 revision declares capabilities in the request itself.
  if (call.verdict.attributes.offers_url_elicitation) {
    out.write_key("result").begin_object().write_field("resultType", "input_required");
    out.write_field("requestState", elicitation_request_state)
        .write_key("inputRequests")
        .begin_object();
    out.write_key("approval")
        .begin_object()
        .write_field("method", "elicitation/create")
        .write_key("params");
    write_parameters().end_object().end_object().end_object();
  } else {
    out.write_key("error").begin_object().write_field("code", url_elicitation_required);
    out.write_field("message", error.message).write_key("data").begin_object();
    out.write_key("elicitations").begin_array();
    write_parameters()
        .write_field("elicitationId", approval.approval_id)
        .end_object()
        .end_array()
        .end_object();
  }
  out.end_object().end_object();
  return json;
}

bool has_elicitation_response(const RequestContext& call) {
  return call.get_api().protocol == policy::Protocol::mcp && call.body &&
         find_bytes(*call.body, elicitation_request_state) != std::string_view::npos;
}

Task<> strip_elicitation_response(RequestContext& call, std::string& storage) {
  const std::function<void()> strip = [&] {
    const auto document = policy::parse_json(call.body.value_or(""));
    if (!document) return;
    const policy::Value params = document->get_root()["params"];
    if (params["requestState"].get_text() != elicitation_request_state) return;
    storage = protocols::replace_member(
        document->get_root(), "params",
        protocols::remove_members(params, {"requestState", "inputResponses"}));
    call.body = storage;
    call.body_bytes = storage.size();
  };
  co_await run_on_worker(strip);
}

}  // namespace holdpoint::pipeline
