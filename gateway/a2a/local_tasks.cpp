#include "gateway/a2a/local_tasks.hpp"

#include <chrono>

#include "gateway/a2a/task_response.hpp"
#include "gateway/api/input.hpp"
#include "gateway/net/channel.hpp"
#include "gateway/net/deadline.hpp"
#include "gateway/protocols/message_filter.hpp"
#include "gateway/protocols/replay.hpp"
#include "policy/body/json.hpp"
#include "policy/protocols/a2a.hpp"

namespace holdpoint::a2a {
namespace {

using approval::View;
using approvals::ApprovalService;
using policy::Value;

LocalTaskResult make_error_result(const Call& call, int status, std::string_view code,
                                  std::string message, std::string_view approval_id) {
  Response response = protocols::render_error({status, code, std::move(message)}, call.facts);
  set_header(response.headers, "Holdpoint-Approval", std::string(approval_id));
  return {std::move(response)};
}

LocalTaskResult make_error_result(const Call& call, const HttpError& refusal) {
  return {protocols::render_error({refusal.status, refusal.code, refusal.message}, call.facts)};
}

Task<ServiceResult<View>> get_local_approval(const Call& call, std::string id) {
  auto view =
      co_await call_service(call, &ApprovalService::get_approval, call.caller, std::move(id));
  if (view && view->record.api != call.api)
    co_return std::unexpected(approval::make_not_found_error());
  co_return view;
}

// Waits while the approval is open, for at most `call.hold`.
Task<ServiceResult<View>> wait_until_terminal(const Call& call, std::string id) {
  Channel<approvals::ApprovalChange> changes;
  const approvals::Subscription watch =
      call.service.subscribe_to_changes(call.caller, id, changes.make_sender());
  const Deadline deadline(call.hold);
  for (;;) {
    auto view = co_await get_local_approval(call, id);
    if (!view || is_terminal(view->record) || deadline.has_passed()) co_return view;
    co_await changes.receive(deadline.get_remaining());
  }
}

// The peer's response to the parked message.
struct PeerResponse {
  std::string task_id, context_id;
  std::string task;     // JSON, if the response was a task in a terminal state
  std::string message;  // JSON

  void record_message(Value response) {
    const Value result = response["result"];
    const std::string_view kind = result["kind"].get_text();
    const Value given_task = kind == "task" ? result : result["task"];
    const Value given_message = kind == "message" ? result : result["message"];
    if (given_message) message = policy::to_json(given_message);
    if (context_id.empty()) context_id = given_message["contextId"].get_text();
    task = has_ended(given_task["status"]["state"].get_text()) ? policy::to_json(given_task) : "";
    if (!given_task) return;
    task_id = given_task["id"].get_text();
    context_id = given_task["contextId"].get_text();
  }

  static bool has_ended(std::string_view state) {
    if (state.starts_with("TASK_STATE_")) state.remove_prefix(state.rfind('_') + 1);
    const std::string name = ascii::to_lower(state);
    return name == "completed" || name == "failed" || name == "canceled" || name == "rejected";
  }
};

PeerResponse parse_peer_response(const Response& response) {
  PeerResponse answer;
  const auto note = [&](Value response) -> std::optional<std::string> {
    answer.record_message(response);
    return std::nullopt;
  };
  protocols::edit_messages(response, note);
  return answer;
}

// Returns the request with the peer's task id in place of the local one.
std::string redirect_to_peer_task(const Call& call, const PeerResponse& peer) {
  using protocols::replace_member;
  using protocols::replace_string_member;
  const Value params = call.request["params"];
  if (!call.sends_message()) {
    return replace_member(call.request, "params",
                          replace_string_member(params, "id", peer.task_id));
  }
  const auto moved =
      parse_wrapped_json(replace_string_member(call.get_message(), "taskId", peer.task_id));
  const std::string message = replace_string_member(moved.get_root(), "contextId", peer.context_id);
  return replace_member(call.request, "params", replace_member(params, "message", message));
}

// `decided_here` means that the call was for the gateway, and must not reach the peer.
Task<LocalTaskResult> respond_with_task(const Call& call, const View& view, bool decided_here) {
  const std::string& id = view.record.id;
  if (view.record.status != approval::Status::sent)
    co_return LocalTaskResult{render_approval_task(call, view)};
  auto outcome =
      co_await call_service(call, &ApprovalService::get_result, call.caller, id, nullptr);
  if (!outcome) co_return make_error_result(call, outcome.error());
  if (outcome->kind != approvals::Outcome::Kind::responded) {
    const HttpError& notice = outcome->error;
    co_return make_error_result(call, notice.status, notice.code, notice.message, id);
  }
  const PeerResponse peer = parse_peer_response(outcome->response);
  const bool only_reads = decided_here || call.facts.rpc_method == "GetTask";
  if (only_reads && !peer.task.empty())
    co_return LocalTaskResult{render_task_response(call, peer.task)};
  if (!peer.task_id.empty()) {
    if (decided_here) co_return LocalTaskResult{render_approval_task(call, view)};
    co_return LocalTaskResult{.body = redirect_to_peer_task(call, peer)};
  }
  if (call.sends_message() && !decided_here) {
    co_return make_error_result(
        call, 409, "approval_ended",
        "This message was not sent: its task has ended. Leave out `taskId`.", id);
  }
  if (!peer.message.empty()) {
    co_return LocalTaskResult{
        render_completed_task(call, view, parse_wrapped_json(peer.message).get_root())};
  }
  protocols::adapt_replayed_response(outcome->response, call.facts);
  co_return LocalTaskResult{std::move(outcome->response)};
}

// Without its `approval_id`, the data part is the decision body of the HTTP route.
Task<LocalTaskResult> decide_approval(const Call& call, std::string id, Value data) {
  const std::string body = protocols::remove_members(data, {"approval_id"});
  auto decision_request = api::read_decision_request(body);
  if (!decision_request) co_return make_error_result(call, decision_request.error());
  approval::Principal decider = call.caller;
  decider.via = "a2a";
  auto view = co_await call_service(call, &ApprovalService::decide_approval, decider, id,
                                    std::move(*decision_request));
  if (!view) {
    const HttpError& error = view.error();
    co_return make_error_result(call, error.status, error.code, error.message, id);
  }
  view = co_await wait_until_terminal(call, id);
  if (!view) co_return make_error_result(call, view.error());
  co_return co_await respond_with_task(call, *view, true);
}

// Returns the approval id in the call's local task id, or an empty string.
std::string_view find_approval_id(const Call& call) {
  const std::string_view method = call.facts.rpc_method;
  const bool names_task =
      method == "GetTask" || method == "CancelTask" || method == "SubscribeToTask";
  if (!names_task && !call.sends_message()) return {};
  const std::string_view id =
      (names_task ? call.request["params"]["id"] : call.get_message()["taskId"]).get_text();
  return id.starts_with(local_task_prefix) ? id.substr(local_task_prefix.size()) : "";
}

// A parked message without a context gets its task's id as `contextId`. The peer does not know that
// id, so it is replaced by the context that the peer created for the message, or removed if none.
Task<LocalTaskResult> translate_local_context(const Call& call) {
  const Value params = call.request["params"];
  const Value holder = call.sends_message() ? call.get_message() : params;
  const std::string_view context_id = holder["contextId"].get_text();
  if (!context_id.starts_with(local_task_prefix)) co_return LocalTaskResult{};
  const std::string id(context_id.substr(local_task_prefix.size()));
  const auto view = co_await get_local_approval(call, id);
  if (!view && view.error().status == 404) co_return LocalTaskResult{};
  if (!view) co_return make_error_result(call, view.error());

  std::string peer_context_id;
  if (view->record.status == approval::Status::sent) {
    const auto outcome =
        co_await call_service(call, &ApprovalService::get_result, call.caller, id, nullptr);
    if (!outcome) co_return make_error_result(call, outcome.error());
    if (outcome->kind != approvals::Outcome::Kind::responded) {
      co_return make_error_result(call, outcome->error);
    }
    peer_context_id = parse_peer_response(outcome->response).context_id;
  } else if (call.sends_message() && !is_terminal(view->record)) {
    const HttpError error = build_status_error(view->record);
    co_return make_error_result(
        call, error.status, error.code,
        "This message was not sent. Of its context's first message: " + error.message, id);
  }
  // Removing the filter of a ListTasks call would list the tasks of every context.
  if (peer_context_id.empty() && !call.sends_message()) co_return LocalTaskResult{};
  std::string json = peer_context_id.empty()
                         ? protocols::remove_members(holder, {"contextId"})
                         : protocols::replace_string_member(holder, "contextId", peer_context_id);
  if (call.sends_message()) json = protocols::replace_member(params, "message", json);
  co_return LocalTaskResult{.body = protocols::replace_member(call.request, "params", json)};
}

}  // namespace

Task<LocalTaskResult> handle_local_task(const Call& call) {
  const std::string_view task_approval = find_approval_id(call);
  const auto decisions =
      call.sends_message() ? policy::find_decision_data(call.get_message()) : std::vector<Value>();
  const Value decision = decisions.size() == 1 ? decisions.front() : Value();
  const std::string_view named = decision["approval_id"].get_text();
  const std::string id(task_approval.empty() ? named : task_approval);
  if (id.empty()) co_return co_await translate_local_context(call);

  // An unknown id may belong to the peer, or to another gateway in front of the peer.
  auto view = co_await get_local_approval(call, id);
  if (!view && view.error().status == 404) co_return co_await translate_local_context(call);
  if (!view) co_return make_error_result(call, view.error());
  if (decision && (named.empty() || named == id))
    co_return co_await decide_approval(call, id, decision);

  if (view->record.status != approval::Status::sent && call.sends_message()) {
    const HttpError notice = build_status_error(view->record);
    co_return make_error_result(
        call, notice.status, notice.code,
        "This message was not sent. Of its task's first message: " + notice.message, id);
  }
  if (call.facts.rpc_method == "CancelTask" && is_open(view->record.status)) {
    view = co_await call_service(call, &ApprovalService::withdraw_approval, call.caller, id);
  } else if (call.is_streaming()) {
    view = co_await wait_until_terminal(call, id);
  }
  if (!view) co_return make_error_result(call, view.error());
  co_return co_await respond_with_task(call, *view, false);
}

Task<Response> render_outcome(const Call& call, const HttpError& answer) {
  const bool is_about_this_call =
      answer.code != "approval_mismatch" && answer.code != "idempotency_key_reused";
  if (answer.approval && call.sends_message() && is_about_this_call) {
    const auto view = co_await get_local_approval(call, answer.approval->approval_id);
    if (view && answer.code != "reply_unavailable") co_return render_approval_task(call, *view);
  }
  co_return protocols::render_error(answer, call.facts);
}

}  // namespace holdpoint::a2a
