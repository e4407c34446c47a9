#include "gateway/pipeline/mcp_steps.hpp"

#include <fmt/format.h>

#include "gateway/net/event_loop.hpp"
#include "gateway/pipeline/mcp_elicitation.hpp"
#include "gateway/pipeline/mcp_registry.hpp"
#include "gateway/protocols/event_id_filter.hpp"
#include "policy/base/serialization.hpp"
#include "policy/body/body_view.hpp"
#include "policy/body/json.hpp"
#include "policy/match/header_filter.hpp"

namespace holdpoint::pipeline {
namespace {

constexpr char event_tag_separator = '~';
// A cancellation has a connection of its own, so it can precede its request or follow a disconnect.
constexpr std::chrono::seconds max_cancellation_skew(1);

// A key that names its requester in a header can act for anyone, so its requesters share sessions.
std::string compute_owner(const RequestContext& call) {
  const auto& caller = call.caller->principal;
  const auto requester = find_header(call.get_credential_headers(), "Holdpoint-Requester");
  const std::string person = requester.value_or("").empty() ? caller.person : "";
  return call.mcp_registry.compute_tag(serialize(caller.tenant, caller.actor, person));
}

// Scoped by URL, because several APIs can front one server. Servers may ignore the case of a UUID.
std::string compute_resource_key(const RequestContext& call, std::string_view kind,
                                 std::string_view id) {
  return call.mcp_registry.compute_tag(
      serialize(kind, call.upstream->base_url.text, ascii::to_lower(id)));
}

std::string compute_cancellation_key(const RequestContext& call, std::string_view request_id) {
  const std::string_view session = call.stream.get_header("Mcp-Session-Id").value_or("");
  return call.mcp_registry.compute_tag(
      serialize(compute_owner(call), call.get_api().name, session, request_id));
}

std::string compute_event_id_tag(const McpRegistry& registry, std::string_view owner,
                                 std::string_view event_id) {
  return event_tag_separator + registry.compute_tag(serialize(owner, event_id));
}

std::string_view get_untagged_event_id(std::string_view value) {
  return ascii::trim(value.substr(0, value.rfind(event_tag_separator)));
}

// An id without an owner is allowed: the gateway never returned it, or did so before it kept
// owners.
Task<OptionalError> check_owner(const RequestContext& call, std::string_view kind,
                                std::string_view id) {
  const auto owner = co_await call.mcp_registry.find_owner(compute_resource_key(call, kind, id));
  if (!owner) {
    co_return HttpError{503, "ledger_unavailable",
                        fmt::format("Not sent: the ledger is unavailable, so the owner of this MCP "
                                    "{} cannot be checked.",
                                    kind)};
  }
  if (owner->empty() || *owner == compute_owner(call)) co_return std::nullopt;
  co_return make_denial(fmt::format("This MCP {} belongs to another caller.", kind));
}

Task<OptionalError> check_mcp_headers(const RequestContext& call) {
  for (const auto& [name, value] : call.stream.get_headers()) {
    if (policy::is_same_header(name, "Mcp-Session-Id")) {
      if (auto error = co_await check_owner(call, "session", value)) co_return error;
    } else if (policy::is_same_header(name, "Last-Event-ID") && !value.empty()) {
      const auto tag = compute_event_id_tag(call.mcp_registry, compute_owner(call),
                                            get_untagged_event_id(value));
      if (constant_time_equals(
              value.substr(std::min(value.rfind(event_tag_separator), value.size())), tag))
        continue;
      co_return make_denial("Last-Event-ID is not the id of an event that this caller received.");
    }
  }
  co_return std::nullopt;
}

}  // namespace

Task<OptionalError> check_mcp_request(RequestContext& call) {
  if (!call.mcp_registry.is_ready()) co_return approval::make_ledger_unavailable_error();
  if (auto error = co_await check_mcp_headers(call)) co_return error;
  const std::string_view method = call.verdict.attributes.rpc_method;
  const std::string_view raw_body = call.body.value_or("");
  // A client asks for a task in `params.task`, or by declaring the tasks extension.
  call.may_create_mcp_task = raw_body.contains("\"task\"") || raw_body.contains("/tasks\"") ||
                             call.stream.get_header("Content-Encoding");
  const bool is_cancellation = method == "notifications/cancelled";
  if (!is_cancellation && !ascii::istarts_with(method, "tasks/")) co_return std::nullopt;

  const auto body = policy::BodyView::decode_body(call.stream.get_headers(), raw_body);
  if (!body) co_return body.error();
  const auto params = body->get_json_root().find_unique_member("params");
  const auto id = params.and_then([&](policy::Value object) {
    return object.find_unique_member(is_cancellation ? "requestId" : "taskId");
  });
  if (!id) co_return make_denial("\"params\" or its id is repeated, or is in another case.");
  if (!*id) co_return std::nullopt;
  if (!is_cancellation) co_return co_await check_owner(call, "task", id->get_text());
  call.mcp_registry.publish_cancellation(compute_cancellation_key(call, policy::to_json(*id)));
  co_return std::nullopt;
}

void strip_event_id_tag(http::OutboundRequest& request) {
  for (auto& [name, value] : request.headers) {
    if (policy::is_same_header(name, "Last-Event-ID")) value = get_untagged_event_id(value);
  }
}

std::unique_ptr<protocols::ResponseFilter> add_mcp_ownership_filter(
    const RequestContext& call, HeaderViews response_headers,
    std::unique_ptr<protocols::ResponseFilter> filter) {
  const auto record_owner = [&call](std::string_view kind, std::string_view id) {
    if (id.empty()) return;
    call.mcp_registry.record_owner(compute_resource_key(call, kind, id), compute_owner(call));
  };
  const auto session = find_header(response_headers, "Mcp-Session-Id");
  if (session && session != call.stream.get_header("Mcp-Session-Id")) {
    record_owner("session", *session);
    record_elicitation_support(call, *session);
  }
  const auto content_type = find_header(response_headers, "Content-Type").value_or("");
  if (call.may_create_mcp_task) {
    const auto record_task = [record_owner](policy::Value message) {
      const policy::Value result = message["result"];
      record_owner("task", (result["task"] ? result["task"] : result)["taskId"].get_text());
      return std::optional<std::string>();
    };
    filter = protocols::chain_filters(std::move(filter),
                                      protocols::filter_messages(content_type, record_task));
  }
  if (!ascii::iequals(policy::get_media_type(content_type), "text/event-stream")) return filter;
  const auto make_tag = [&call](std::string_view event_id) {
    return compute_event_id_tag(call.mcp_registry, compute_owner(call), event_id);
  };
  return protocols::chain_filters(std::move(filter), protocols::make_event_id_filter(make_tag));
}

McpCancellation::McpCancellation(const RequestContext& call)
    : call_(call), key_(compute_cancellation_key(call, call.verdict.attributes.rpc_id)) {
  // Without a session, request ids are reused, so an earlier cancellation is for another request.
  if (call.stream.get_header("Mcp-Session-Id")) since_ -= max_cancellation_skew;
}

void McpCancellation::subscribe_listener(std::function<void()> listener) {
  subscription_ = call_.mcp_registry.subscribe_to_cancellation(key_, listener);
  if (call_.mcp_registry.is_cancelled_since(key_, since_)) listener();
}

Task<bool> McpCancellation::check_cancelled() const {
  if (call_.mcp_registry.is_cancelled_since(key_, since_)) co_return true;
  if (!call_.stream.is_client_disconnected()) co_return false;
  // A disconnect cancels a request only since the 2026 revision.
  if (call_.stream.get_header("MCP-Protocol-Version").value_or("") >= "2026") co_return true;
  co_await sleep_for(max_cancellation_skew);
  co_return call_.mcp_registry.is_cancelled_since(key_, since_);
}

}  // namespace holdpoint::pipeline
