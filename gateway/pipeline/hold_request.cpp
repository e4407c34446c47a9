#include "gateway/pipeline/hold_request.hpp"

#include <fmt/format.h>

#include "approval/access.hpp"
#include "gateway/config/reserved_paths.hpp"
#include "gateway/net/channel.hpp"
#include "gateway/net/deadline.hpp"
#include "gateway/pipeline/a2a_steps.hpp"
#include "gateway/pipeline/evaluate_request.hpp"
#include "gateway/pipeline/forward_request.hpp"
#include "gateway/pipeline/mcp_elicitation.hpp"
#include "gateway/pipeline/mcp_steps.hpp"
#include "gateway/protocols/replay.hpp"
#include "gateway/protocols/url_filter.hpp"

namespace holdpoint::pipeline {
namespace {

using Outcome = approvals::Outcome;

// httpx times out after 5 s, and its timeout error would not say that the call is parked.
constexpr std::chrono::seconds httpx_hold(4);

// The approval service hashes the body on the thread that submits it.
Task<std::unique_ptr<approvals::Hold>> submit_call(RequestContext& call,
                                                   Channel<Outcome>& outcomes) {
  std::unique_ptr<approvals::Hold> hold;
  auto listener = outcomes.make_sender();
  const std::function<void()> work = [&] {
    hold = call.approval_service.submit_call(std::move(*call.submission), std::move(listener));
    call.submission.reset();
  };
  if (is_slow_to_evaluate(call)) {
    co_await call.stream.run_on_worker(work);
  } else {
    work();
  }
  co_return hold;
}

// The first outcome is awaited without a timeout, since only a committed approval may be reported.
// Returns whether the caller should wait for a later one.
Task<bool> receive_first_outcome(RequestContext& call, Channel<Outcome>& outcomes,
                                 McpCancellation* mcp_cancellation, Outcome& outcome) {
  std::optional<Outcome> first;
  while (!first) first = co_await outcomes.receive(std::chrono::hours(1));
  outcome = std::move(*first);
  if (outcome.kind != Outcome::Kind::waiting) co_return false;

  call.stream.drop_body();
  call.body.reset();
  if (mcp_cancellation == nullptr) co_return true;
  // The user must see the link before the call waits for their decision.
  if (outcome.status == approval::Status::pending) {
    call.elicits_approval = co_await claim_elicitation(call, outcome.approval_id);
    if (call.elicits_approval) co_return false;
  }
  // A cancellation ends the wait as a final outcome does.
  mcp_cancellation->subscribe_listener([send = outcomes.make_sender(), id = outcome.approval_id] {
    send({.error = {403, "approval_stale", "The client cancelled this call."}, .approval_id = id});
  });
  co_return true;
}

// Each held caller keeps this frame, so the steps before and after the wait have their own.
Task<> hold_caller(RequestContext& call, Channel<Outcome>& outcomes, Duration hold,
                   McpCancellation* mcp_cancellation, Outcome& outcome) {
  const Deadline deadline(hold);
  if (!co_await receive_first_outcome(call, outcomes, mcp_cancellation, outcome)) co_return;
  const http::ServerStream::CancellationScope cancellation(call.stream, [&] { outcomes.close(); });
  while (outcome.kind == Outcome::Kind::waiting) {
    if (deadline.has_passed() && outcomes.size() == 0) break;
    auto next = co_await outcomes.receive(deadline.get_remaining());
    if (!next) break;
    outcome = std::move(*next);
  }
}

Response adapt_stored_response(const RequestContext& call, Response response) {
  protocols::adapt_replayed_response(response, call.verdict.attributes);
  // A stored response's URLs name the gateway's default address, which may not be this caller's.
  const std::string stored_url = call.snapshot.get_api_url(call.get_api());
  const std::string caller_url = get_api_url(call);
  const protocols::UrlMapping mapping{stored_url, caller_url};
  for (auto& [name, value] : response.headers) {
    if (!protocols::is_link_header(name, value)) continue;
    if (auto rewritten = protocols::rewrite_links(name, value, mapping))
      value = std::move(*rewritten);
  }
  const auto headers = view_headers(response.headers);
  auto filter = create_response_filter(call, headers);
  if (protocols::needs_url_filter(call.get_api(), call.target)) {
    filter =
        protocols::chain_filters(std::move(filter), protocols::make_url_filter(headers, mapping));
  }
  if (filter) {
    std::string filtered;
    if (filter->write_chunk(response.body, filtered)) filter->finish_body(filtered);
    response.body = std::move(filtered);
  }
  return response;
}

ApprovalReference build_approval_reference(const RequestContext& call, const Outcome& outcome) {
  return {outcome.approval_id, std::string(to_string(outcome.status)), outcome.expires_at,
          config::build_inbox_link(call.snapshot.urls.approvers, outcome.approval_id)};
}

Response render_deferred_response(RequestContext& call, const Outcome& outcome) {
  auto error = HttpError::make_overloaded(
      "This call was approved and sent, but the gateway is holding too many large bodies to give "
      "its response now. Repeat the identical call shortly to fetch it.");
  error.approval = build_approval_reference(call, outcome);
  return render_error(call, error);
}

Task<Response> render_approval_status(RequestContext& call, const Outcome& outcome,
                                      const http::Preferences& preferences) {
  HttpError error = outcome.error;
  if (!outcome.approval_id.empty()) error.approval = build_approval_reference(call, outcome);
  const bool waiting = outcome.kind == Outcome::Kind::waiting;
  if (waiting && preferences.respond_async) error.status = 202;
  Response response;
  if (call.get_api().protocol == policy::Protocol::a2a) {
    response = co_await render_a2a_error(call, error);
  } else {
    response = render_error(call, error);
  }
  if (!waiting) co_return response;
  if (call.elicits_approval) {
    response.body = render_elicitation(call, error);
    co_return response;
  }

  if (preferences.respond_async) {
    response.headers.push_back({"Preference-Applied", "respond-async"});
    response.headers.push_back(
        {"Location", fmt::format("{}{}/approvals/{}", get_gateway_url(call), config::agents_prefix,
                                 outcome.approval_id)});
  } else if (preferences.wait) {
    response.headers.push_back(
        {"Preference-Applied", fmt::format("wait={}", preferences.wait->count())});
  }
  co_return response;
}

Task<> send_outcome(RequestContext& call, Outcome& outcome, const http::Preferences& preferences,
                    approvals::Hold& hold) {
  Response response;
  bool is_final_result = outcome.kind != Outcome::Kind::waiting;
  const OptionalError authentication_error = co_await reauthenticate_caller(call);
  if (authentication_error) {
    response = render_error(call, *authentication_error);
    is_final_result = false;
  } else if (outcome.kind != Outcome::Kind::responded) {
    response = co_await render_approval_status(call, outcome, preferences);
  } else if (call.stream.try_reserve_memory(outcome.response.body.size())) {
    response = adapt_stored_response(call, std::move(outcome.response));
  } else {
    response = render_deferred_response(call, outcome);
    is_final_result = false;
  }
  const bool was_disconnected = call.stream.is_client_disconnected();
  const bool written = co_await call.stream.send_response(response);
  if (written && !was_disconnected && is_final_result) hold.confirm_delivery();
}

}  // namespace

Duration get_hold_time(const RequestContext& call, const http::Preferences& preferences) {
  if (preferences.wait) return *preferences.wait;
  if (preferences.respond_async) return Duration::zero();
  const Duration hold =
      call.get_api().hold ? Duration(*call.get_api().hold) : call.snapshot.config.hold;
  const bool is_httpx =
      call.stream.get_header("User-Agent").value_or("").starts_with("python-httpx");
  return is_httpx ? std::min<Duration>(hold, httpx_hold) : hold;
}

Task<OptionalError> reauthenticate_caller(const RequestContext& call) {
  if (auto frozen = call.approval_service.admit_caller(*call.caller, call.now)) co_return frozen;
  const auto snapshot = call.get_snapshot();
  if (snapshot->identity == call.snapshot.identity) co_return std::nullopt;
  const auto found = co_await snapshot->identity->authenticate_caller(
      call.get_credential_headers(), identity::AuthScope::calls, call.now);
  if (found && (call.upstream == nullptr || (*found)->can_use_api(call.get_api().name)) &&
      approval::is_caller((*found)->principal, call.caller->principal)) {
    co_return std::nullopt;
  }
  co_return HttpError{401, "unauthenticated",
                      "The credential was withdrawn while this call waited for approval. "
                      "The call may still be sent: do not try another way."};
}

Task<bool> hold_request(RequestContext& call) {
  auto preferences = http::read_preferences(call.stream.get_headers());
  Duration time = get_hold_time(call, preferences);
  std::unique_ptr<McpCancellation> mcp_cancellation;
  if (call.get_api().protocol == policy::Protocol::mcp) {
    mcp_cancellation = std::make_unique<McpCancellation>(call);
    time = std::min<Duration>(time, max_mcp_hold);
    if (preferences.wait) preferences.wait = std::min(*preferences.wait, max_mcp_hold);
  }
  call.submission->hold = time;
  Channel<Outcome> outcomes;
  const auto hold = co_await submit_call(call, outcomes);
  Outcome outcome;
  co_await hold_caller(call, outcomes, time, mcp_cancellation.get(), outcome);
  if (outcome.kind == Outcome::Kind::unrelated) co_return false;

  call.approval_id = outcome.approval_id;
  if (mcp_cancellation && co_await mcp_cancellation->check_cancelled()) {
    hold->abandon_call();
    // A cancelled MCP request gets no JSON-RPC response.
    const Response accepted{202};
    co_await call.stream.send_response(accepted);
    co_return true;
  }
  co_await send_outcome(call, outcome, preferences, *hold);
  co_return true;
}

}  // namespace holdpoint::pipeline
