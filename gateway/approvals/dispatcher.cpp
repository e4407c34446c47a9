#include "gateway/approvals/dispatcher.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "approval/serialization.hpp"
#include "gateway/approvals/lookup_service.hpp"
#include "gateway/http/http_date.hpp"
#include "gateway/http/resource_shares.hpp"

namespace holdpoint::approvals {
namespace {

// Per API, so that a slow upstream delays no other.
constexpr std::int64_t max_concurrent_request_bytes = std::int64_t{128} << 20U;
// Further approved calls are found by the maintenance scan.
constexpr std::size_t max_queued_sends = 1024;

// Owns a prepared request on the ledger's thread, and uses and destroys it on its event loop.
class RemoteRequest {
 public:
  RemoteRequest(Executor& loop, std::unique_ptr<PreparedRequest> request)
      : loop_(loop), request_(std::move(request)) {}
  RemoteRequest(const RemoteRequest&) = delete;
  ~RemoteRequest() {
    if (request_) loop_.post([request = std::move(request_)] {});
  }

  RunOnAwaiter<SendResult> send_request(Instant write_deadline, Executor& origin) {
    return run_on(loop_, send_and_destroy(std::move(request_), write_deadline), origin);
  }

 private:
  static Task<SendResult> send_and_destroy(std::unique_ptr<PreparedRequest> request,
                                           Instant write_deadline) {
    co_return co_await request->send_request(write_deadline);
  }

  Executor& loop_;
  std::unique_ptr<PreparedRequest> request_;
};

// Recognizes Stripe's Idempotent-Replayed, and variants such as X-Idempotency-Replay.
bool is_marked_as_replay(const Response& response) {
  return std::ranges::any_of(response.headers, [](const Header& header) {
    const std::string name = ascii::to_lower(header.name);
    return name.contains("idempoten") && name.contains("replay") &&
           (ascii::iequals(header.value, "true") || header.value == "1" || header.value == "?1");
  });
}

// The dispatcher must know whether each of its commits succeeded, however long that takes.
template <class Event>
ServiceResult<Mutation> build_send_mutation(const approval::Record& record, const Event& event,
                                            const approval::TransitionContext& context) {
  auto mutation = build_mutation(record, event, context);
  if (mutation) mutation->transaction.await_resolution = true;
  return mutation;
}

// `response` is the encoded response of `result`, or null if that is not to be stored.
ServiceResult<Mutation> build_result_mutation(const approval::Record& record,
                                              const approval::Record& claimed,
                                              const SendResult& result, const SharedBytes& response,
                                              const approval::TransitionContext& context) {
  using enum SendResult::Kind;
  const int claim = claimed.attempts.claim_count;
  // After a restore, the same claim number can belong to another attempt.
  if (context.restore_time != claimed.restore_time &&
      (result.kind != responded || result.response.status / 100 != 2)) {
    return std::unexpected(approval::make_no_change_error());
  }
  if (result.kind == unknown) {
    return build_send_mutation(record, approval::OutcomeUnknown{claim, result.failure_reason},
                               context);
  }
  if (result.kind != responded) {
    approval::NotWritten event{claim, result.failure_reason};
    if (result.kind == needs_token) event.expired_token = claimed.payloads.token;
    return build_send_mutation(record, event, context);
  }
  const approval::ResponseReceived event{
      .claim = claim,
      .status = result.response.status,
      .failure_reason = result.failure_reason,
      .is_replay = is_marked_as_replay(result.response),
      .may_retry = result.may_retry || !record.requirements.idempotency_header.empty(),
      .retry_after = http::parse_retry_after(result.response.headers)};
  auto mutation = build_send_mutation(record, event, context);
  if (mutation && mutation->after->record.payloads.has_response) {
    mutation->blobs.push_back({ledger::Slot::response, response});
  }
  return mutation;
}

bool has_no_effect(const SendResult& result) {
  return result.kind == SendResult::Kind::responded ? is_refundable_status(result.response.status)
                                                    : result.kind != SendResult::Kind::unknown;
}

std::vector<std::string> collect_precondition_paths(const approval::Record& record) {
  std::vector<std::string> paths;
  for (const auto& result : record.lookups.results) {
    if (approval::is_precondition(result)) paths.push_back(result.path);
  }
  return paths;
}

SendResult make_slow_claim_result(Duration limit) {
  return {
      .kind = SendResult::Kind::not_written,
      .failure_reason = fmt::format(
          "the claim commit took longer than the limit of {} ms (half the lease)", limit.count())};
}

}  // namespace

// The at-most-once sequence. No byte is written before the claim is durable, and only one
// compare-and-swap can claim an attempt.
Task<> Dispatcher::dispatch_approval(InFlightSend& send) {
  // 1. Check the stored request against its digest and the current policy.
  const auto call = co_await revalidator_.revalidate_approval(send.approval);
  if (!call || !approval::is_sendable(call->approval->record, repository_.get_time())) co_return;
  send.approval = drop_large_blobs(send.approval);
  const approval::Record& record = call->approval->record;

  // 2. Get the rate token, the credential and a connection. This writes nothing.
  Executor& loop = client_.select_executor();
  const Duration timeout = record.attempts.deadline - repository_.get_time();
  auto prepared = co_await run_on(
      loop, client_.prepare_request(call->request, call->api_hash, timeout), repository_);
  if (!prepared) co_return co_await defer_send(*call, std::move(prepared.error()));
  RemoteRequest request(loop, std::move(*prepared));
  // After the wait for a rate token, so that only the claim separates this check from the send.
  LookupService lookups(repository_, client_);
  const bool is_unchanged = co_await lookups.verify_preconditions(*call);
  if (!is_unchanged) co_return;
  if (!call->budgets.empty()) {
    const bool is_charged = co_await charge_budgets(send, *call);
    if (!is_charged) co_return;
  }
  if (is_draining_ || !revalidator_.is_policy_current(record.api, call->api_hash) ||
      !revalidator_.find_revocation(record).empty())
    co_return;

  // 3. Commit the claim. The limit is reached only if earlier results have failed to commit.
  if (send.load.claim_count >= get_send_limit(send.load)) co_return;
  const Duration write_window = repository_.get_settings().lease / 2;
  const Instant write_deadline = repository_.get_steady_time() + write_window;
  const ApprovalPtr claimed = co_await claim_approval(send, *call);
  if (!claimed) co_return;
  if (repository_.get_steady_time() >= write_deadline) {
    co_return co_await record_send_result(send, claimed->record,
                                          make_slow_claim_result(write_window));
  }

  // 4. Write the request, starting in the first half of the lease.
  invalidate_earlier_replays(claimed->record);
  auto charge = std::exchange(send.unused_charge, std::nullopt);
  SendResult result = co_await request.send_request(write_deadline, repository_);
  if (charge && has_no_effect(result)) co_await budgets_.refund_charge(std::move(*charge));

  // 5. Commit the result, while the next send is prepared in this one's slot.
  send.phase = Phase::recording;
  --send.load.slot_count;
  start_queued_sends(send.load);
  co_await record_send_result(send, claimed->record, std::move(result));
}

void Dispatcher::try_dispatch(const ApprovalPtr& approval) {
  const approval::Record& record = approval->record;
  if (is_draining_ || !approval::is_sendable(record, repository_.get_time()) ||
      !replicas_.has_current_policy(record.api) || in_flight_.contains(record.id)) {
    return;
  }
  ApiLoad& load = load_by_api_[record.api];
  load.api = record.api;
  AgentLoad* const agent = record.standing_from.empty()
                               ? nullptr
                               : &load.load_by_agent[{record.caller.tenant, record.caller.actor}];
  if ((agent != nullptr ? agent->queue : load.queue).size() >= max_queued_sends) return;
  InFlightSend& send = in_flight_.try_emplace(record.id, approval, load).first->second;
  repository_.spawn_task(agent != nullptr ? dispatch_with_agent_limit(send, *agent)
                                          : dispatch_with_api_limit(send));
}

Task<> Dispatcher::dispatch_with_agent_limit(InFlightSend& send, AgentLoad& agent) {
  constexpr std::int64_t ratio = http::share_to_free_ratio;
  const std::int64_t share =
      std::max<std::int64_t>(1, get_send_limit(send.load) * ratio / (ratio + 1));
  if (!agent.queue.empty() || agent.send_count >= share) {
    send.approval = drop_large_blobs(send.approval);
    co_await agent.queue.wait();
  }
  ++agent.send_count;
  co_await dispatch_with_api_limit(send);
  --agent.send_count;
  if (agent.queue.empty()) co_return;
  repository_.post([&agent, share] {
    while (!agent.queue.empty() && agent.send_count < share) agent.queue.notify_one();
  });
}

std::int64_t Dispatcher::get_send_limit(const ApiLoad& load) const {
  const auto& apis = repository_.get_settings().apis;
  const auto settings = apis.find(load.api);
  return settings == apis.end() ? 1 : settings->second.max_concurrent_sends;
}

bool Dispatcher::has_free_slot(const ApiLoad& load) const {
  return load.slot_count < get_send_limit(load) &&
         load.request_bytes < max_concurrent_request_bytes;
}

void Dispatcher::start_queued_sends(ApiLoad& load) {
  while (!load.queue.empty() && has_free_slot(load)) load.queue.notify_one();
}

Task<> Dispatcher::dispatch_with_api_limit(InFlightSend& send) {
  const std::string id = send.approval->record.id;
  const std::int64_t request_bytes = send.approval->record.payloads.request_bytes;
  ApiLoad& load = send.load;
  if (!load.queue.empty() || !has_free_slot(load)) {
    send.approval = drop_large_blobs(send.approval);
    co_await load.queue.wait();
  }
  ++load.slot_count;
  load.request_bytes += request_bytes;
  // Sends that depend on one upstream record run in turn, so that each sees the previous one's
  // effect.
  const auto paths = collect_precondition_paths(send.approval->record);
  const auto is_locked = [&](const std::string& path) { return load.locked_paths.contains(path); };
  while (std::ranges::any_of(paths, is_locked)) co_await send_finished_.wait();
  load.locked_paths.insert(paths.begin(), paths.end());
  try {
    if (!is_draining_) co_await dispatch_approval(send);
  } catch (const std::exception& error) {
    // The slot must be released. The maintenance scan then marks a claimed call as unknown.
    repository_.handle_task_exception(error);
  }
  if (send.unused_charge) {
    repository_.spawn_task(budgets_.refund_charge(std::move(*send.unused_charge)));
  }
  if (send.phase != Phase::recording) --load.slot_count;
  if (send.phase != Phase::preparing) --load.claim_count;
  load.request_bytes -= request_bytes;
  for (const std::string& path : paths) load.locked_paths.erase(path);
  in_flight_.erase(id);
  send_finished_.notify_all();
  // Posted, because sends that end without suspending would otherwise nest on the stack.
  if (!load.queue.empty() && has_free_slot(load)) {
    repository_.post([this, &load] { start_queued_sends(load); });
  }
}

Task<> Dispatcher::defer_send(const ValidatedCall& call, PrepareError error) {
  approval::Defer event{std::move(error.message), error.kind == PrepareError::Kind::permanent};
  if (error.kind == PrepareError::Kind::token_expired) {
    event.expired_token = call.approval->record.payloads.token;
  }
  std::ignore = co_await repository_.apply_event(call.approval, std::move(event));
}

// All attempts of an approval, on any replica, share one charge. Returns false if the call must not
// be sent now.
Task<bool> Dispatcher::charge_budgets(InFlightSend& send, const ValidatedCall& call) {
  const approval::Record& record = call.approval->record;
  // A standing permission never covers an excess.
  const std::string deciders =
      record.standing_from.empty() ? approval::serialize_deciders(record.requirements) : "";
  BudgetRequest request{record.caller, record.api, call.budgets, record.id, deciders};
  auto decision = co_await budgets_.charge_budgets(std::move(request));
  if (!decision) co_return false;
  send.unused_charge = std::move(decision->charge);
  if (send.unused_charge) co_return true;
  const approval::Defer event{
      approval::describe_excess(*approval::find_blocking_budget(decision->uses, deciders)), true};
  const auto mutator = [&](const auto& latest, const auto& context) {
    auto mutation = build_mutation(latest, event, context);
    if (mutation) mutation->after->record.has_exceeded_budget = true;
    return mutation;
  };
  std::ignore = co_await repository_.update_approval(call.approval, mutator);
  co_return false;
}

// Returns null if the claim was refused or not committed.
Task<ApprovalPtr> Dispatcher::claim_approval(InFlightSend& send, const ValidatedCall& call) {
  handle_approval_change(call.approval);
  send.phase = Phase::claimed;
  ++send.load.claim_count;
  const int claim_count = call.approval->record.attempts.claim_count;
  const approval::Claim event{repository_.get_replica_id(), claim_count};
  const auto mutator = [&](const auto& record, const auto& context) {
    return build_send_mutation(record, event, context);
  };
  const auto claimed = co_await repository_.update_approval(send.approval, mutator);
  co_return claimed && claimed->is_changed ? claimed->approval : nullptr;
}

void Dispatcher::invalidate_earlier_replays(const approval::Record& claimed) {
  const auto& method = claimed.method;
  if ((method != "PUT" && method != "PATCH" && method != "DELETE") ||
      !filter_.may_have_replay(claimed.caller.tenant, claimed.api, claimed.path)) {
    return;
  }
  // The write time precedes the claim, so that the call does not invalidate its own replay.
  repository_.spawn_task(
      replay_invalidator_.invalidate_replays(repository_.get_key_builder().hash_resource_path(
                                                 claimed.caller.tenant, claimed.api, claimed.path),
                                             claimed.attempts.claimed_at - Duration(1)));
}

Task<> Dispatcher::record_send_result(InFlightSend& send, const approval::Record& claimed,
                                      SendResult result) {
  SharedBytes response;
  const auto drop_response = [&] {
    response = nullptr;
    result.failure_reason = fmt::format("its response was over the storage limit of {} MiB",
                                        max_stored_response_bytes >> 20U);
  };
  const bool is_oversized = result.response.body.size() > max_stored_response_bytes;
  if (is_oversized && !delivery_.may_have_held_caller(send.approval->record)) {
    drop_response();
  } else if (result.kind == SendResult::Kind::responded && result.failure_reason.empty()) {
    response = make_shared_bytes(approval::encode_value(result.response));
  }
  std::string().swap(result.response.body);

  // Reserving the response in this commit saves one. The reference defers a release until after it.
  std::shared_ptr<HeldCaller> recipient;
  const auto mutator = [&](const approval::Record& record,
                           const approval::TransitionContext& context) {
    auto mutation = build_result_mutation(record, claimed, result, response, context);
    if (mutation) recipient = delivery_.reserve_for_newest_caller(mutation->after->record, context);
    return mutation;
  };
  // A ledger that cannot commit an oversized response must still record the send.
  if (is_oversized && response) {
    if (!is_ledger_unavailable(co_await repository_.update_approval(send.approval, mutator)))
      co_return;
    drop_response();
  }
  co_await repository_.update_until_committed(send.approval, mutator);
}

void Dispatcher::handle_approval_change(const ApprovalPtr& approval) {
  const auto entry = in_flight_.find(approval->record.id);
  if (entry != in_flight_.end() &&
      approval->get_version() > entry->second.approval->get_version()) {
    entry->second.approval = drop_large_blobs(approval);
  }
}

bool Dispatcher::has_claimed(const std::string& id) const {
  const auto entry = in_flight_.find(id);
  return entry != in_flight_.end() && entry->second.phase != Phase::preparing;
}

Task<> Dispatcher::drain_sends() {
  is_draining_ = true;
  const auto is_claimed = [](const auto& entry) { return entry.second.phase != Phase::preparing; };
  while (std::ranges::any_of(in_flight_, is_claimed)) co_await send_finished_.wait();
}

}  // namespace holdpoint::approvals
