#include "gateway/approvals/submission_handler.hpp"

#include <algorithm>
#include "approval/access.hpp"
#include "approval/deduplication.hpp"
#include "approval/park.hpp"
#include "approval/revision.hpp"
#include "gateway/approvals/revisions.hpp"
#include "gateway/identity/directory.hpp"

namespace holdpoint::approvals {
namespace {

// The calls with which `call` can conflict have the same key.
const std::string& get_retry_key(const PreparedCall& call) {
  const approval::Record& record = call.record;
  return record.standing_scope.empty() ? record.deduplication_keys.content : record.standing_scope;
}

HttpError make_approval_mismatch_error() {
  return {403, "approval_mismatch",
          "This call was not sent: it is not the call of the approval that Holdpoint-Approval "
          "names. Repeat that call exactly, or leave the header out."};
}

HttpError make_key_reused_error() {
  return {422, "idempotency_key_reused",
          "This call was not sent: its idempotency key or Holdpoint-Call id was used for a "
          "different call. A new call needs a new one."};
}

HttpError make_no_approver_error() {
  return {403, "no_approver",
          "This call was not sent: it needs approval, and no configured person may approve it, or "
          "too few for the quorum. Tell the user."};
}

}  // namespace

HttpError make_submission_unavailable_error() {
  return {503, "ledger_unavailable",
          "The gateway cannot use its ledger, so it cannot take this call now, or say whether an "
          "identical one was sent. Repeat the identical call shortly; do not try another way."};
}

// The result of one lookup. `owner_id` is also set for a corrupt row, so that its key can be
// transferred.
struct SubmissionHandler::Match {
  Match() = default;
  explicit Match(ledger::LookupResult& result)
      : owner_id(result.row || result.corrupt ? result.id : ""),
        approval(decode_approval(std::move(result))) {}

  [[nodiscard]] const approval::Record* get_record() const {
    return approval ? &approval->record : nullptr;
  }
  [[nodiscard]] bool is_corrupt() const { return !owner_id.empty() && !approval; }

  std::string owner_id;
  ApprovalPtr approval;
};

struct SubmissionHandler::Matches {
  Match identity, idempotency_key, named, content;
  ledger::LookupResult standing_permission;
  ApprovalPtr original;  // the approval that requested this call as a revision, or null

  [[nodiscard]] const approval::Record* find_record(const std::string& id) const {
    for (const Match* match : {&identity, &idempotency_key, &content}) {
      if (match->owner_id == id) return match->get_record();
    }
    return nullptr;
  }

  [[nodiscard]] const ApprovalPtr& get_approval(const approval::Record* record) const {
    if (record == named.get_record()) return named.approval;
    return record == idempotency_key.get_record() ? idempotency_key.approval : identity.approval;
  }
};

Task<> SubmissionHandler::submit_call(PreparedCall call, std::shared_ptr<HeldCaller> caller) {
  AttemptResult result;
  for (;;) {
    // A new call must not overtake the queue, or the call at its head could lose every conflict.
    bool must_queue = retry_queues_.contains(get_retry_key(call));
    if (!must_queue) {
      result = co_await try_submit(call);
      // The call that reached a limit may be an identical one, which this call can join.
      must_queue =
          has_error(result, make_conflict_error()) || (!result && result.error().status == 429);
    }
    if (must_queue) result = co_await retry_serially(call);
    if (result && result->must_read_lookups) {
      co_await lookups_.read_for_parking(call);
      continue;
    }
    if (!result || !result->must_wait) break;
    co_await subscriptions_.wait_for_change(result->approval->record.id);
  }
  if (is_ledger_unavailable(result)) {
    caller->send_outcome({.error = make_submission_unavailable_error()});
  } else if (!result) {
    caller->send_outcome({.error = std::move(result.error())});
  } else if (result->approval) {
    const approval::Record& record = result->approval->record;
    const auto& keys = call.record.deduplication_keys;
    caller->has_joined = record.id != call.record.id;
    caller->recipient.is_named =
        !call.named_approval_id.empty() ||
        (keys.by_call_id && keys.identity == record.deduplication_keys.identity);
    delivery_.attach_caller(caller, result->approval);
  } else {
    caller->send_outcome({.kind = Outcome::Kind::unrelated});
  }
}

// After a conflict, calls with the same key retry one at a time. Concurrent retries would need
// O(n^2) commits.
Task<SubmissionHandler::AttemptResult> SubmissionHandler::retry_serially(const PreparedCall& call) {
  // The heads of other replicas' queues still compete, and each conflict is a commit by one of
  // them.
  constexpr int max_retries = 10'000;
  const std::string& key = get_retry_key(call);
  const auto [entry, is_first] = retry_queues_.try_emplace(key);
  RetryQueue& queue = entry->second;
  if (!is_first) {
    co_await queue.waiters.wait();
    if (queue.is_ledger_unavailable) co_return std::unexpected(make_submission_unavailable_error());
  }
  auto result = co_await retry_on_conflict([&] { return try_submit(call); }, max_retries);
  queue.is_ledger_unavailable = is_ledger_unavailable(result);
  if (queue.is_ledger_unavailable) queue.waiters.notify_all();
  if (queue.waiters.empty()) {
    retry_queues_.erase(key);
  } else {
    queue.waiters.notify_one();
  }
  co_return result;
}

Task<SubmissionHandler::AttemptResult> SubmissionHandler::try_submit(const PreparedCall& call) {
  using enum approval::DuplicateMatch::Kind;
  auto matches = co_await find_matches(call);
  if (!matches) co_return std::unexpected(matches.error());
  const approval::MatchCandidates candidates{
      !call.named_approval_id.empty(), matches->named.get_record(),
      matches->idempotency_key.get_record(), matches->identity.get_record()};
  auto match =
      approval::match_duplicate(call.record.deduplication_keys, candidates, repository_.get_time());
  // A request for exactly this call supersedes an earlier rejection of it.
  if (match.kind == join_existing && matches->original && !candidates.names_approval &&
      match.record->status == approval::Status::rejected &&
      match.record->ended_at <= matches->original->record.ended_at) {
    match.kind = create_new;
  }
  switch (match.kind) {
    case mismatch:
      co_return std::unexpected(make_approval_mismatch_error());
    case key_reused:
      co_return std::unexpected(make_key_reused_error());
    case join_existing:
      co_return co_await join_approval(call, matches->get_approval(match.record),
                                       matches->idempotency_key);
    case wait:
      co_return Attempt{drop_large_blobs(matches->get_approval(match.record)), true};
    case create_new:
      break;
  }
  // A corrupt row may be this call, already sent or rejected, so only a person may approve it.
  const Match& previous =
      matches->idempotency_key.is_corrupt() ? matches->idempotency_key : matches->identity;
  if (!call.is_gated) {
    if (previous.is_corrupt()) co_return std::unexpected(make_submission_unavailable_error());
    co_return Attempt{};
  }
  std::string repeats = match.record != nullptr ? match.record->id : "";
  // When a model repeats a call, its framework generates a new Holdpoint-Call.
  if (const auto* const same_content = matches->content.get_record();
      same_content != nullptr &&
      (same_content->status != approval::Status::sent || same_content->delivered_at == Time{})) {
    repeats = same_content->id;
  }
  if (previous.is_corrupt()) repeats = previous.owner_id;
  if (matches->standing_permission.row)
    co_await permissions_.discard_unless_satisfied(matches->standing_permission, call);
  co_return co_await park_call(call, *matches, std::move(repeats));
}

Task<ServiceResult<SubmissionHandler::Matches>> SubmissionHandler::find_matches(
    const PreparedCall& call) {
  const auto& keys = call.record.deduplication_keys;
  const std::string& scope = call.record.standing_scope;
  std::vector<ledger::Lookup> lookups;
  lookups.push_back({.key = keys.identity});
  if (!keys.idempotency_keys.empty()) lookups.push_back({.key = call.get_idempotency_key()});
  if (!call.named_approval_id.empty()) lookups.push_back({.id = call.named_approval_id});
  // The last of these has the highest precedence, so its response is the one that may be needed.
  lookups.back().blobs = {ledger::Slot::response};
  if (keys.by_call_id) lookups.push_back({.key = IndexKeyBuilder::get_content_key(keys)});
  if (call.is_gated) lookups.push_back({.key = call.revision_key});
  if (!scope.empty()) lookups.push_back(StandingPermissionService::make_scope_lookup(scope));

  auto results = co_await repository_.read_rows(std::move(lookups));
  if (!results) co_return std::unexpected(std::move(results.error()));
  auto result = results->begin();
  Matches matches{.identity = Match(*result++)};
  if (!keys.idempotency_keys.empty()) matches.idempotency_key = Match(*result++);
  if (!call.named_approval_id.empty()) matches.named = Match(*result++);
  if (keys.by_call_id) matches.content = Match(*result++);
  if (call.is_gated) matches.original = decode_approval(std::move(*result++));
  if (matches.original &&
      !approval::awaits_revision(matches.original->record, repository_.get_time()))
    matches.original = nullptr;
  if (!scope.empty()) matches.standing_permission = std::move(*result);
  co_return matches;
}

Task<SubmissionHandler::AttemptResult> SubmissionHandler::join_approval(const PreparedCall& call,
                                                                        ApprovalPtr approval,
                                                                        const Match& key_match) {
  const approval::Record& record = approval->record;
  // A key that another approval has released moves to this one.
  const bool moves_key =
      key_match.approval && key_match.owner_id != record.id && call.named_approval_id.empty();
  // Joining an in-flight send is common, and a write would conflict with the dispatcher's.
  const bool is_in_flight = dispatcher_.is_in_flight(record.id);
  // CallAbandoned compares its count with that of the joins, so such a call is always counted.
  const bool is_counted =
      call.can_abandon || (!is_in_flight && record.status <= approval::Status::approved);
  approval::Join event{.token = call.record.payloads.token, .is_counted = is_counted};
  if (moves_key || key_match.owner_id.empty()) event.new_key = call.get_idempotency_key();
  if (call.is_held && repository_.is_shared() &&
      (!is_in_flight || !record.newest_waiter_replica.empty())) {
    event.waiter_replica = repository_.get_replica_id();
  }
  auto mutation = build_mutation(record, event, repository_.build_context());
  if (!mutation) co_return Attempt{approval};
  if (moves_key) mutation->key_transfers.push_back({event.new_key, key_match.owner_id});
  if (mutation->after->record.payloads.token != record.payloads.token) {
    mutation->blobs.push_back({ledger::Slot::token, call.token});
  }
  co_return co_await commit_attempt(approval, std::move(*mutation));
}

Task<SubmissionHandler::AttemptResult> SubmissionHandler::park_call(const PreparedCall& call,
                                                                    const Matches& matches,
                                                                    std::string repeats) {
  const auto& directory = repository_.get_settings().directory;
  if (!approval::has_approver(call.record.caller, call.record.requirements) ||
      (directory && !directory->can_reach_quorum(call.record.caller, call.record.requirements))) {
    co_return std::unexpected(make_no_approver_error());
  }
  if (call.needs_lookups) co_return Attempt{.must_read_lookups = true};
  Mutation mutation(call.record);
  approval::Record& record = mutation.after->record;
  record.repeats = std::move(repeats);
  if (!record.budgets.empty()) {
    auto uses = co_await budgets_.check_budgets(record);
    if (!uses) co_return std::unexpected(std::move(uses.error()));
    record.budgets = std::move(*uses);
    const auto* const blocking =
        approval::find_blocking_budget(record.budgets, serialize_deciders(record.requirements));
    if (blocking != nullptr) co_return std::unexpected(make_budget_exceeded_error(*blocking));
  }
  if (call.is_held && repository_.is_shared()) {
    record.newest_waiter_replica = repository_.get_replica_id();
  }

  const auto transfer_key = [&](std::string key, const Match& match) {
    if (!match.owner_id.empty()) mutation.key_transfers.push_back({std::move(key), match.owner_id});
  };
  transfer_key(record.deduplication_keys.identity, matches.identity);
  transfer_key(call.get_idempotency_key(), matches.idempotency_key);
  transfer_key(IndexKeyBuilder::get_content_key(record.deduplication_keys), matches.content);
  mutation.blobs = {{ledger::Slot::request, call.request}, {ledger::Slot::view, call.view}};
  if (call.token) mutation.blobs.push_back({ledger::Slot::token, call.token});

  if (!matches.original &&
      std::ranges::none_of(record.budgets, &approval::BudgetUse::is_exceeded) &&
      permissions_.try_use_permission(mutation, matches.standing_permission, call.not_after)) {
    co_return co_await commit_attempt(nullptr, std::move(mutation));
  }
  mutation.transaction.counter_limits.push_back(
      {IndexKeyBuilder::get_pending_counter_name(record.caller),
       repository_.get_settings().max_pending_per_caller});
  if (matches.original) link_revision(repository_, *matches.original, mutation);
  mutation.transition = approval::park_call(record, call.not_after, repository_.build_context());
  // The approver voted on the looked-up values of the original call.
  if (matches.original && !approval::check_preconditions(matches.original->record.lookups.results,
                                                         record.lookups.results))
    add_revision_vote(repository_, matches.original->record, matches.find_record(record.repeats),
                      mutation);
  if (const auto charged = quota_.charge_call(record); !charged) {
    co_return std::unexpected(charged.error());
  }
  auto attempt = co_await commit_attempt(nullptr, std::move(mutation));
  if (!attempt) quota_.refund_call(call.record.id);
  co_return attempt;
}

Task<SubmissionHandler::AttemptResult> SubmissionHandler::commit_attempt(ApprovalPtr before,
                                                                         Mutation mutation) {
  auto approval = co_await repository_.commit_mutation(std::move(before), std::move(mutation));
  if (!approval) co_return std::unexpected(std::move(approval.error()));
  // A standing permission or a fresh user token makes the call sendable.
  dispatcher_.try_dispatch(*approval);
  co_return Attempt{std::move(*approval)};
}

}  // namespace holdpoint::approvals
