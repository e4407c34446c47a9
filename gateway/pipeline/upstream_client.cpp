#include "gateway/pipeline/upstream_client.hpp"

#include <algorithm>

#include "gateway/net/wall_time.hpp"
#include "gateway/pipeline/lookup_reader.hpp"
#include "gateway/pipeline/mcp_send.hpp"
#include "gateway/protocols/url_filter.hpp"
#include "gateway/upstream/response_reader.hpp"
#include "policy/body/body_view.hpp"
#include "policy/match/call_body.hpp"
#include "policy/match/evaluate.hpp"
#include "policy/match/header_filter.hpp"

namespace holdpoint::pipeline {
namespace {

using approvals::PrepareError;
using approvals::SendResult;

// An `unknown` outcome needs a person, so these limits make one unlikely.
constexpr std::chrono::seconds max_connection_idle_time(1);
constexpr std::chrono::seconds min_read_timeout(60);
// An endless response must not keep its approval in `sending`.
constexpr std::chrono::minutes max_response_time(15);

// Whether the caller set a header that the policy has since reserved for the gateway.
bool has_reserved_header(const policy::Api& api, const approvals::StoredRequest& stored) {
  return std::ranges::any_of(stored.request.headers, [&](const Header& header) {
    return api.auth.is_reserved_header(header.name) ||
           (policy::is_same_header(header.name, api.requester_header) &&
            header.value != stored.caller.person);
  });
}

void inspect_stored_request(const ConfigSnapshot& snapshot, const approvals::StoredRequest& stored,
                            const approvals::CallInspection& inspection) {
  const upstream::Upstream* const upstream = snapshot.find_upstream(stored.api);
  if (upstream == nullptr) return;
  const Request& request = stored.request;
  const auto headers = view_headers(request.headers);
  std::expected<policy::BodyView, HttpError> body;
  if (!request.body.empty()) {
    body = policy::decode_call_body(*upstream->api, headers, request.body,
                                    snapshot.config.limits.body_bytes);
  }
  if (!body) return;
  inspection(*upstream->api,
             {request.method, upstream::get_policy_path(request.target),
              ascii::split_once(request.target, '?').second, headers, stored.caller.actor,
              stored.caller.person, request.body.empty() ? nullptr : &*body});
}

approvals::PolicyEvaluation evaluate_stored_request(const ConfigSnapshot& snapshot,
                                                    const approvals::StoredRequest& stored) {
  const upstream::Upstream* const upstream = snapshot.find_upstream(stored.api);
  if (upstream == nullptr) return {};
  approvals::PolicyEvaluation evaluation{upstream->policy_hash};
  if (has_reserved_header(*upstream->api, stored)) return evaluation;
  inspect_stored_request(snapshot, stored, [&](const policy::Api& api, const policy::Call& call) {
    const auto verdict = policy::evaluate_call(api, call);
    evaluation.budgets = upstream->build_budget_uses(verdict);
    for (const auto& [budget, amount] : verdict.budgets) {
      if (verdict.rule != nullptr || !budget->has_approvers()) continue;
      evaluation.excess_requirements.push_back(upstream->build_requirements(budget->rule));
    }
    if (verdict.kind == policy::Verdict::Kind::gate)
      evaluation.requirements = upstream->build_requirements(*verdict.rule);
  });
  return evaluation;
}

constexpr const char* policy_changed_reason = "the policy changed";

bool has_api_hash(const ConfigSnapshot& snapshot, std::string_view api, std::string_view api_hash) {
  const upstream::Upstream* const upstream = snapshot.find_upstream(api);
  return upstream != nullptr && upstream->policy_hash == api_hash;
}

SendResult make_not_written_result(std::string reason) {
  return {.kind = SendResult::Kind::not_written, .failure_reason = std::move(reason)};
}

PrepareError to_prepare_error(const upstream::CredentialError& error) {
  using enum upstream::CredentialError::Cause;
  if (error.cause == refused) return {PrepareError::Kind::permanent, error.message};
  if (error.cause == user_token_expired) return {PrepareError::Kind::token_expired, error.message};
  return {PrepareError::Kind::transient, error.message};
}

// One approved call, from its rate token to its buffered response.
class ApprovedSend final : public approvals::PreparedRequest {
 public:
  ApprovedSend(const ConfigProvider& get_snapshot, std::shared_ptr<const ConfigSnapshot> snapshot,
               approvals::StoredRequestPtr stored)
      : get_snapshot_(get_snapshot),
        snapshot_(std::move(snapshot)),
        stored_(std::move(stored)),
        upstream_(*snapshot_->find_upstream(stored_->api)),
        read_timeout_(std::max<Duration>(api_.timeouts.read, min_read_timeout)),
        call_(upstream_, stored_->request.method, stored_->request.target, read_timeout_) {
    call_.get_request().add_headers(stored_->request.headers);
    call_.get_request().body = stored_->request.body;
    if (is_mcp()) apply_mcp_session(*stored_, call_.get_request());
  }

  Task<std::expected<void, PrepareError>> prepare_request(Duration timeout) {
    using enum PrepareError::Kind;
    const auto wait_time = call_.charge_limits(stored_->caller, stored_->run, timeout);
    if (!wait_time) {
      const auto& [message, retry_after] = wait_time.error();
      co_return std::unexpected(PrepareError{retry_after ? transient : permanent, message});
    }
    if (*wait_time > Duration::zero()) co_await sleep_for(*wait_time);
    const auto now = get_wall_time();
    std::string user_token(split_stored_token(stored_->token).user_token);
    const auto acquired = co_await call_.acquire_credential(std::move(user_token), now);
    if (!acquired) co_return std::unexpected(to_prepare_error(acquired.error()));
    const auto connected = co_await call_.get_stream().connect(max_connection_idle_time);
    if (!connected) co_return std::unexpected(PrepareError{transient, connected.error().message});
    co_return {};
  }

  Task<SendResult> send_request(Instant write_deadline) override {
    if (!has_api_hash(*get_snapshot_(), stored_->api, upstream_.policy_hash)) {
      co_return make_not_written_result(policy_changed_reason);
    }
    if (!call_.get_stream().is_connected()) {
      co_return make_not_written_result("the upstream closed the connection");
    }
    if (Instant::clock::now() > write_deadline) {
      co_return make_not_written_result("the claim took too long to commit");
    }
    const auto sent = co_await call_.send_request(/*may_retry=*/false);
    const int status = call_.get_stream().get_head().status;
    if (status < 200) {
      if (!sent.error().possibly_sent) co_return make_not_written_result(sent.error().message);
      co_return SendResult{.failure_reason = sent.error().message};
    }
    SendResult result{.kind = SendResult::Kind::responded,
                      .response = {status},
                      .may_retry = api_.protocol == policy::Protocol::slack};
    if (!sent) {
      result.failure_reason = sent.error().message;
    } else if (const auto read = co_await read_response(result.response); !read) {
      result.failure_reason = read.error().message;
    }
    if (is_mcp() && is_mcp_session_ended(*stored_, result.response)) {
      co_return SendResult{
          .kind = SendResult::Kind::needs_token,
          .failure_reason =
              "the MCP session has ended, and the call waits for a repeat in a new session"};
    }
    co_return result;
  }

 private:
  [[nodiscard]] bool is_mcp() const { return api_.protocol == policy::Protocol::mcp; }

  // Sets the head of `response` even if the body cannot be read.
  Task<Expected<void>> read_response(Response& response) {
    constexpr auto max_bytes = static_cast<std::int64_t>(approvals::max_held_response_bytes);
    std::string api_url = snapshot_->get_api_url(api_);
    upstream::ResponseReader reader(
        call_, std::min(max_bytes, api_.limits.max_response_bytes.value_or(max_bytes)),
        protocols::needs_url_filter(api_, stored_->request.target)
            ? protocols::make_url_filter(call_.get_stream().get_head().headers,
                                         {upstream_.base_url.text, api_url})
            : nullptr);
    response = {reader.get_status(), std::string(reader.get_reason())};
    reader.for_each_header([&] { return api_url; },
                           [&](std::string_view name, std::string_view value) {
                             response.headers.push_back({std::string(name), std::string(value)});
                           });
    const bool is_resumable = is_mcp() && stored_->request.method == "POST" &&
                              response.status == 200 && reader.is_event_stream();
    auto body_read = is_resumable ? read_mcp_events(*stored_, call_, reader, max_response_time)
                                  : reader.read_body(read_timeout_, max_response_time);
    auto body = co_await body_read;
    if (!body) co_return std::unexpected(body.error());
    response.body = std::move(*body);
    co_return {};
  }

  const ConfigProvider& get_snapshot_;
  const std::shared_ptr<const ConfigSnapshot> snapshot_;
  const approvals::StoredRequestPtr stored_;
  const upstream::Upstream& upstream_;
  const policy::Api& api_ = *upstream_.api;
  Duration read_timeout_;
  upstream::UpstreamCall call_;
};

}  // namespace

Task<approvals::PolicyEvaluation> HttpUpstreamClient::evaluate_request(
    approvals::StoredRequestPtr stored) {
  const auto snapshot = get_snapshot_();
  approvals::PolicyEvaluation evaluation;
  const std::function<void()> work = [&] {
    evaluation = evaluate_stored_request(*snapshot, *stored);
  };
  co_await run_on_worker(work);
  co_return evaluation;
}

Task<> HttpUpstreamClient::inspect_request(approvals::StoredRequestPtr stored,
                                           const approvals::CallInspection& inspection) {
  const auto snapshot = get_snapshot_();
  const std::function<void()> work = [&] {
    inspect_stored_request(*snapshot, *stored, inspection);
  };
  co_await run_on_worker(work);
}

Task<std::optional<approval::Lookups>> HttpUpstreamClient::read_lookups(
    approvals::StoredRequestPtr stored, approvals::LookupPurpose purpose, std::string api_hash) {
  const auto snapshot = get_snapshot_();
  if (!api_hash.empty() && !has_api_hash(*snapshot, stored->api, api_hash)) co_return std::nullopt;
  std::optional<policy::Verdict> verdict;
  const std::function<void()> work = [&] {
    inspect_stored_request(*snapshot, *stored,
                           [&](const policy::Api& api, const policy::Call& call) {
                             verdict = policy::evaluate_call(api, call);
                           });
  };
  co_await run_on_worker(work);
  if (!verdict) co_return std::nullopt;
  if (!verdict->lookups) co_return approval::Lookups{};
  co_return co_await fetch_lookups(snapshot, stored, verdict->lookups, purpose);
}

Task<approvals::PrepareResult> HttpUpstreamClient::prepare_request(
    approvals::StoredRequestPtr stored, std::string api_hash, Duration timeout) {
  auto snapshot = get_snapshot_();
  if (!has_api_hash(*snapshot, stored->api, api_hash)) {
    co_return std::unexpected(PrepareError{PrepareError::Kind::transient, policy_changed_reason});
  }
  auto send = std::make_unique<ApprovedSend>(get_snapshot_, std::move(snapshot), std::move(stored));
  const auto prepared = co_await send->prepare_request(timeout);
  if (!prepared) co_return std::unexpected(prepared.error());
  co_return std::move(send);
}

}  // namespace holdpoint::pipeline
