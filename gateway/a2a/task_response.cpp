#include "gateway/a2a/task_response.hpp"

#include <fmt/format.h>

#include "approval/outcome.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::a2a {
namespace {

using approval::Status;

struct State {
  std::string_view legacy, current;
};

State get_task_state(const approval::Record& record) {
  if (record.status == Status::pending) return {"input-required", "TASK_STATE_INPUT_REQUIRED"};
  if (record.status == Status::rejected) return {"rejected", "TASK_STATE_REJECTED"};
  if (record.status == Status::withdrawn) return {"canceled", "TASK_STATE_CANCELED"};
  if (!is_terminal(record) || record.status == Status::sent)
    return {"working", "TASK_STATE_WORKING"};
  return {"failed", "TASK_STATE_FAILED"};
}

std::string format_task_id(const approval::Record& record) {
  return fmt::format("{}{}", local_task_prefix, record.id);
}

// Prefers the parked message's `contextId`, so that the conversation continues in that context.
std::string get_context_id(const approval::View& view) {
  const policy::Document content = parse_wrapped_json(view.get_content());
  const std::string_view provided_id =
      content.get_root()["body"]["params"]["message"]["contextId"].get_text();
  return provided_id.empty() ? format_task_id(view.record) : std::string(provided_id);
}

// Only 0.3 tags each object with its kind.
JsonWriter& begin_kind(JsonWriter& out, const Call& call, std::string_view kind) {
  out.begin_object();
  return call.facts.a2a_legacy ? out.write_field("kind", kind) : out;
}

std::string format_status_message(const Call& call, const approval::View& view,
                                  std::string_view context) {
  const approval::Record& record = view.record;
  std::string json;
  JsonWriter out(json);
  begin_kind(out, call, "message");
  out.write_field("messageId",
                  fmt::format("{}-{}", format_task_id(record), to_string(record.status)));
  out.write_field("role", call.facts.a2a_legacy ? "agent" : "ROLE_AGENT");
  out.write_field("taskId", format_task_id(record))
      .write_field("contextId", context)
      .write_key("parts")
      .begin_array();
  const std::string status_text =
      record.status == Status::sent
          ? "The message was approved and sent. Ask for this task's result."
          : build_status_error(record).message;
  begin_kind(out, call, "text").write_field("text", status_text).end_object();
  begin_kind(out, call, "data").write_key("data").write_raw(to_json(view)).end_object();
  out.end_array().end_object();
  return json;
}

Response render_local_task(const Call& call, const approval::Record& record,
                           std::string_view context, State state, std::string_view message_json) {
  std::string json;
  JsonWriter out(json);
  begin_kind(out, call, "task")
      .write_field("id", format_task_id(record))
      .write_field("contextId", context);
  out.write_key("status").begin_object();
  out.write_field("state", call.facts.a2a_legacy ? state.legacy : state.current);
  out.write_key("message").write_raw(message_json).end_object().end_object();
  Response response = render_task_response(call, json);
  response.headers.push_back({"Holdpoint-Approval", record.id});
  return response;
}

}  // namespace

Response render_task_response(const Call& call, std::string_view task_json) {
  // In 1.0, a result that may be a task or a message is wrapped in a member that names its type.
  const bool wrapped = !call.facts.a2a_legacy && (call.sends_message() || call.is_streaming());
  std::string json =
      fmt::format(R"({{"jsonrpc":"2.0","id":{},"result":{}{}{}}})", call.facts.rpc_id,
                  wrapped ? R"({"task":)" : "", task_json, wrapped ? "}" : "");
  if (!call.is_streaming())
    return {.headers = {{"Content-Type", "application/json"}}, .body = std::move(json)};
  return {.headers = {{"Content-Type", "text/event-stream"}},
          .body = fmt::format("data: {}\n\n", json)};
}

Response render_approval_task(const Call& call, const approval::View& view) {
  const std::string context = get_context_id(view);
  Response response = render_local_task(call, view.record, context, get_task_state(view.record),
                                        format_status_message(call, view, context));
  if (view.record.status != Status::sent) {
    response.headers.push_back(
        {"Holdpoint-Code", std::string(build_status_error(view.record).code)});
  }
  return response;
}

Response render_completed_task(const Call& call, const approval::View& view,
                               policy::Value peer_message) {
  const std::string_view provided_id = peer_message["contextId"].get_text();
  return render_local_task(call, view.record,
                           provided_id.empty() ? get_context_id(view) : std::string(provided_id),
                           {"completed", "TASK_STATE_COMPLETED"}, policy::to_json(peer_message));
}

}  // namespace holdpoint::a2a
