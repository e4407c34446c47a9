#include <chrono>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "gateway/api/api_request.hpp"
#include "gateway/api/input.hpp"
#include "gateway/api/statistics.hpp"
#include "gateway/approvals/approval_service.hpp"
#include "gateway/http/prefer.hpp"
#include "gateway/net/channel.hpp"
#include "gateway/net/deadline.hpp"
#include "gateway/net/wall_time.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::api {
namespace {

using approval::View;
using approvals::ApprovalService;

// Runs a coroutine of the approval service on the ledger's thread, as the request's principal.
template <class Method, class... Arguments>
auto call_service(const ApiRequest& api_request, Method method, Arguments... arguments) {
  ApprovalService& service = api_request.routes.get_approval_service();
  return run_on(service.get_executor(),
                (service.*method)(api_request.principal, std::move(arguments)...));
}

// Like call_service(), with the path's `{id}` as the first argument.
template <class Method, class... Arguments>
auto call_with_id(const ApiRequest& api_request, Method method, Arguments... arguments) {
  return call_service(api_request, method, std::string(api_request.id), std::move(arguments)...);
}

ApiResult build_approval_response(const std::expected<View, HttpError>& view) {
  if (!view) return std::unexpected(view.error());
  Response response = build_json_response(to_json(*view));
  response.headers.push_back({"Holdpoint-Approval", view->record.id});
  return response;
}

// `Prefer: wait` on one approval. Construct it before reading, so that no change is missed.
class LongPoll {
 public:
  LongPoll(ApiRequest& api_request, Duration limit)
      : api_request_(api_request),
        limit_(limit),
        cancellation_(api_request.stream, [this] { changes_.close(); }),
        subscription_(api_request.routes.get_approval_service().subscribe_to_changes(
            api_request.principal, std::string(api_request.id), changes_.make_sender())) {}

  // Waits for a change or the timeout. Fails if the credential was revoked meanwhile.
  Task<std::expected<void, HttpError>> wait_for_change() {
    const auto remaining = deadline_.get_remaining();
    const auto change = co_await changes_.receive(remaining);
    is_over_ = !change || remaining == Duration::zero();
    co_return co_await authenticate_request(api_request_);
  }
  [[nodiscard]] bool is_over() const { return is_over_; }

  [[nodiscard]] ApiResult add_preference_applied(ApiResult result) const {
    const auto applied = "wait=" + std::to_string(limit_ / std::chrono::seconds(1));
    if (result) result->headers.push_back({"Preference-Applied", applied});
    return result;
  }

 private:
  ApiRequest& api_request_;
  Duration limit_;
  Deadline deadline_{limit_};
  bool is_over_ = false;
  Channel<approvals::ApprovalChange> changes_;
  http::ServerStream::CancellationScope cancellation_;
  approvals::Subscription subscription_;
};

bool can_change(const approval::Record& record) {
  return is_open(record.status) || record.status == approval::Status::unknown;
}

Response build_outcome_response(approvals::Outcome outcome) {
  if (outcome.kind == approvals::Outcome::Kind::responded) {
    // The upstream controls this body, which may be served from the inbox's origin.
    outcome.response.headers.push_back({"Content-Security-Policy", "sandbox"});
    set_header(outcome.response.headers, "Cache-Control", "no-store");
    return std::move(outcome.response);
  }
  Response response = build_problem_response(outcome.error);
  response.headers.push_back({"Holdpoint-Approval", outcome.approval_id});
  return response;
}

}  // namespace

Task<ApiResult> list_approvals(ApiRequest& api_request) {
  auto filter = read_filter(api_request.stream.get_query(), get_wall_time());
  if (!filter) co_return std::unexpected(filter.error());
  auto query = filter->is_search()
                   ? call_service(api_request, &ApprovalService::search_approvals, *filter,
                                  std::ref(Executor::get_current()))
                   : call_service(api_request, &ApprovalService::list_approvals, *filter);
  const auto page = co_await query;
  if (!page) co_return std::unexpected(page.error());
  std::string json;
  JsonWriter out(json);
  out.begin_object().write_key("approvals").begin_array();
  for (const View& view : page->approvals) out.write_raw(to_json(view));
  out.end_array().write_field_or_null("next_cursor", page->next_cursor).end_object();
  co_return build_json_response(std::move(json));
}

Task<ApiResult> get_statistics(ApiRequest& api_request) {
  const Time now = get_wall_time();
  const auto query = read_statistics_query(api_request.stream.get_query(), now);
  if (!query) co_return std::unexpected(query.error());
  const auto samples = co_await call_service(api_request, &ApprovalService::collect_outcomes,
                                             query->filter, std::ref(Executor::get_current()));
  if (!samples) co_return std::unexpected(samples.error());
  co_return build_json_response(
      format_statistics(*samples, query->filter, query->bucket_count, now));
}

Task<ApiResult> get_approval(ApiRequest& api_request) {
  const auto wait = http::read_preferences(api_request.stream.get_headers()).wait;
  if (!wait)
    co_return build_approval_response(
        co_await call_with_id(api_request, &ApprovalService::get_approval));
  LongPoll long_poll(api_request, *wait);
  std::optional<std::int64_t> initial_version;
  for (;;) {
    // Read again each time, so that a waiting request keeps no body in memory.
    const auto view = co_await call_with_id(api_request, &ApprovalService::get_approval);
    if (view && !initial_version) initial_version = view->record.visible_version;
    if (long_poll.is_over() || !view || !can_change(view->record) ||
        view->record.visible_version != initial_version) {
      co_return long_poll.add_preference_applied(build_approval_response(view));
    }
    const auto waited = co_await long_poll.wait_for_change();
    if (!waited) co_return std::unexpected(waited.error());
  }
}

Task<ApiResult> get_result(ApiRequest& api_request) {
  std::optional<LongPoll> long_poll;
  if (const auto wait = http::read_preferences(api_request.stream.get_headers()).wait)
    long_poll.emplace(api_request, *wait);
  const ApprovalService::MemoryReserver reserve_memory = [&](std::size_t bytes) {
    return api_request.stream.try_reserve_memory(bytes);
  };
  auto outcome = co_await call_with_id(api_request, &ApprovalService::get_result, reserve_memory);
  while (long_poll && !long_poll->is_over() && outcome &&
         outcome->kind == approvals::Outcome::Kind::waiting) {
    const auto waited = co_await long_poll->wait_for_change();
    if (!waited) co_return std::unexpected(waited.error());
    outcome = co_await call_with_id(api_request, &ApprovalService::get_result, reserve_memory);
  }
  if (!outcome) co_return std::unexpected(outcome.error());
  ApiResult result = build_outcome_response(std::move(*outcome));
  co_return long_poll ? long_poll->add_preference_applied(std::move(result)) : std::move(result);
}

Task<ApiResult> get_timeline(ApiRequest& api_request) {
  const auto events = co_await call_with_id(api_request, &ApprovalService::get_timeline);
  if (!events) co_return std::unexpected(events.error());
  std::string json;
  JsonWriter out(json);
  out.begin_object().write_key("events").begin_array();
  for (const auto& event : *events) {
    out.begin_object().write_field("type", event.type).write_field("at", format_time(event.at));
    out.write_key("detail").write_raw(event.detail).end_object();
  }
  out.end_array().end_object();
  co_return build_json_response(std::move(json));
}

Task<ApiResult> post_decision(ApiRequest& api_request) {
  auto decision_request = read_decision_request(api_request.body);
  if (!decision_request) co_return std::unexpected(decision_request.error());
  co_return build_approval_response(co_await call_with_id(
      api_request, &ApprovalService::decide_approval, std::move(*decision_request)));
}

Task<ApiResult> post_resolution(ApiRequest& api_request) {
  auto resolution = read_resolution(api_request.body);
  if (!resolution) co_return std::unexpected(resolution.error());
  co_return build_approval_response(co_await call_with_id(
      api_request, &ApprovalService::resolve_approval, std::move(*resolution)));
}

Task<ApiResult> delete_approval(ApiRequest& api_request) {
  co_return build_approval_response(
      co_await call_with_id(api_request, &ApprovalService::withdraw_approval));
}

Task<ApiResult> delete_run(ApiRequest& api_request) {
  auto run = read_run(api_request.stream.get_query());
  if (!run) co_return std::unexpected(run.error());
  const auto ids = co_await call_service(api_request, &ApprovalService::withdraw_run, *run);
  if (!ids) co_return std::unexpected(ids.error());
  std::string json;
  JsonWriter out(json);
  out.begin_object()
      .write_array_field("withdrawn", ids->withdrawn)
      .write_array_field("too_late", ids->too_late)
      .end_object();
  co_return build_json_response(std::move(json));
}

Task<ApiResult> list_standing(ApiRequest& api_request) {
  const auto all = co_await call_service(api_request, &ApprovalService::list_standing_permissions);
  if (!all) co_return std::unexpected(all.error());
  std::string json;
  JsonWriter out(json);
  out.begin_object().write_key("standing").begin_array();
  for (const auto& standing : *all) out.write_raw(to_json(standing));
  out.end_array().end_object();
  co_return build_json_response(std::move(json));
}

Task<ApiResult> delete_standing(ApiRequest& api_request) {
  const auto revoked =
      co_await call_with_id(api_request, &ApprovalService::revoke_standing_permission);
  if (!revoked) co_return std::unexpected(revoked.error());
  co_return build_json_response(to_json(*revoked));
}

}  // namespace holdpoint::api
