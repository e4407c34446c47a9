#include "gateway/approvals/result_delivery.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "approval/periods.hpp"
#include "approval/serialization.hpp"

namespace holdpoint::approvals {
namespace {

// A call that names the approval and has no key acts for the call that was sent.
approval::ReserveDelivery build_reservation(const approval::Recipient& recipient,
                                            const approval::Record& record) {
  const auto& keys = record.deduplication_keys.idempotency_keys;
  const bool inherits_key =
      recipient.is_named && recipient.idempotency_key.empty() && !keys.empty();
  return {recipient.reservation_id, inherits_key ? keys.front() : recipient.idempotency_key};
}

Outcome build_refusal(const approval::Record& record, HttpError error) {
  return {.error = std::move(error),
          .approval_id = record.id,
          .status = record.status,
          .expires_at = record.expires_at};
}

HttpError make_response_unreachable_error() {
  return {
      503, "ledger_unavailable",
      "This call was sent, but the gateway cannot reach its ledger for the response. Repeat the "
      "identical call shortly to get it."};
}

void notify_waiting_caller(HeldCaller& caller, const Approval& approval) {
  caller.notified_version = approval.get_version();
  Outcome outcome = build_outcome(approval, false, {});
  if (caller.has_joined) {
    outcome.error.message +=
        " This request joined the approval of an earlier identical call, and only one of them is "
        "sent.";
  }
  caller.send_outcome(std::move(outcome));
}

}  // namespace

Outcome build_outcome(const Approval& approval, bool is_replay, Time now) {
  const approval::Record& record = approval.record;
  Outcome outcome{.kind = is_terminal(record) ? Outcome::Kind::refused : Outcome::Kind::waiting,
                  .approval_id = record.id,
                  .status = record.status,
                  .expires_at = record.expires_at};
  const SharedBytes& bytes = approval.get_blob(ledger::Slot::response);
  auto response =
      record.payloads.has_response && bytes ? approval::decode_response(*bytes) : std::nullopt;
  if (!response) {
    outcome.error = approval::build_status_error(record);
    return outcome;
  }
  outcome.kind = Outcome::Kind::responded;
  outcome.response = std::move(*response);
  Headers& headers = outcome.response.headers;
  set_header(headers, "Holdpoint-Approval", record.id);
  if (is_replay) {
    const auto age = std::max(now - record.ended_at, Duration::zero()) / std::chrono::seconds(1);
    set_header(headers, "Holdpoint-Replayed", "true");
    set_header(headers, "Age", std::to_string(age));
  }
  return outcome;
}

HeldCaller::~HeldCaller() {
  const auto owner = may_have_reservation ? delivery.lock() : nullptr;
  if (!owner) return;
  (*owner)->repository_.post_task((*owner)->update_by_id(
      approval_id, make_mutator(approval::ReleaseDelivery{recipient.reservation_id})));
}

class CallerHold final : public Hold {
 public:
  explicit CallerHold(std::shared_ptr<HeldCaller> caller) : caller_(std::move(caller)) {}
  CallerHold(const CallerHold&) = delete;
  ~CallerHold() override { caller_->is_closed = true; }

  void confirm_delivery() override { post_task(&ResultDelivery::confirm_delivery); }
  void abandon_call() override { post_task(&ResultDelivery::abandon_call); }

 private:
  void post_task(Task<> (ResultDelivery::*method)(std::shared_ptr<HeldCaller>)) {
    if (const auto owner = caller_->delivery.lock()) {
      (*owner)->repository_.post_task(((*owner)->*method)(caller_));
    }
  }

  std::shared_ptr<HeldCaller> caller_;
};

std::unique_ptr<Hold> create_hold(std::shared_ptr<HeldCaller> caller) {
  return std::make_unique<CallerHold>(std::move(caller));
}

std::shared_ptr<HeldCaller> ResultDelivery::create_caller(const PreparedCall& call,
                                                          OutcomeListener listener) {
  auto caller = std::make_shared<HeldCaller>();
  caller->delivery = self_;
  caller->listener = std::move(listener);
  caller->is_held = call.is_held;
  caller->recipient = {repository_.get_replica_id() + std::to_string(++caller_count_),
                       call.get_idempotency_key()};
  return caller;
}

void ResultDelivery::attach_caller(const std::shared_ptr<HeldCaller>& caller,
                                   const ApprovalPtr& approval) {
  caller->approval_id = approval->record.id;
  if (is_terminal(approval->record)) {
    return repository_.spawn_task(deliver_outcome(caller, approval, true));
  }
  if (caller->is_held) subscriptions_.add_caller(caller->approval_id, caller);
  notify_waiting_caller(*caller, *approval);
}

void ResultDelivery::handle_approval_change(const ApprovalPtr& approval) {
  const approval::Record& record = approval->record;
  if (is_terminal(record)) {
    // The newest caller tries to reserve the outcome first.
    for (auto& caller : subscriptions_.take_callers(record.id) | std::views::reverse) {
      repository_.spawn_task(deliver_outcome(std::move(caller), approval, false));
    }
    return;
  }
  for (const auto& caller : subscriptions_.get_callers(record.id)) {
    if (caller->notified_version < record.visible_version)
      notify_waiting_caller(*caller, *approval);
  }
}

std::shared_ptr<HeldCaller> ResultDelivery::find_newest_caller(const std::string& id) const {
  for (const auto& caller : subscriptions_.get_callers(id) | std::views::reverse) {
    if (!caller->is_closed) return caller;
  }
  return nullptr;
}

bool ResultDelivery::is_newest_caller_remote(const approval::Record& record) const {
  const std::string& replica_id = record.newest_waiter_replica;
  return !replica_id.empty() && replica_id != repository_.get_replica_id() &&
         replicas_.is_live(replica_id);
}

std::shared_ptr<HeldCaller> ResultDelivery::reserve_for_newest_caller(
    approval::Record& record, const approval::TransitionContext& context) {
  auto caller = is_newest_caller_remote(record) ? nullptr : find_newest_caller(record.id);
  if (!caller || !apply_event(record, build_reservation(caller->recipient, record), context)) {
    return nullptr;
  }
  caller->may_have_reservation = true;
  return caller;
}

Task<> ResultDelivery::deliver_outcome(std::shared_ptr<HeldCaller> caller, ApprovalPtr approval,
                                       bool is_replay) {
  using enum approval::DeliveryAction;
  const auto refuse = [&](HttpError error) {
    caller->send_outcome(build_refusal(approval->record, std::move(error)));
  };
  for (;;) {
    if (caller->is_closed) co_return;
    const approval::Record& record = approval->record;
    // A restore can reopen the approval.
    if (!is_terminal(record)) co_return attach_caller(caller, approval);
    const Time now = repository_.get_time();
    auto action = select_delivery_action(record, caller->recipient, now);
    if (action == deliver) break;
    if (action == refuse_duplicate) co_return refuse(approval::build_duplicate_error(record));
    const bool is_sent = record.status == approval::Status::sent;
    // A restore can erase the record of a delivery, so it has the effect of an expired reservation.
    if (action == reserve && is_sent && record.restore_time < repository_.get_restore_time()) {
      action = expire_reservation;
    }
    if (action == reserve && is_sent && !is_replay && is_newest_caller_remote(record) &&
        std::chrono::abs(now - record.ended_at) < approval::periods::newest_waiter_delay) {
      action = wait;
    }
    auto latest = co_await run_delivery_step(*caller, approval, action);
    if (!latest && !is_sent) break;  // any number of callers may learn that nothing was sent
    if (!latest) co_return refuse(make_response_unreachable_error());
    approval = std::move(*latest);
  }

  if (approval->record.payloads.has_response && !approval->get_blob(ledger::Slot::response)) {
    std::vector blobs{ledger::Slot::response};
    const auto loaded = co_await repository_.load_approval(approval->record.id, std::move(blobs));
    if (is_ledger_unavailable(loaded)) co_return refuse(make_response_unreachable_error());
    if (loaded && (*loaded)->record.status == approval::Status::sent) approval = *loaded;
  }
  try {
    Outcome outcome = build_outcome(*approval, is_replay, repository_.get_time());
    caller->delivered_approval = drop_large_blobs(approval);
    caller->send_outcome(std::move(outcome));
  } catch (const std::bad_alloc&) {
    refuse(make_response_unreachable_error());  // the caller awaits an outcome without a timeout
  }
}

// Returns the latest version of `approval`.
Task<ServiceResult<ApprovalPtr>> ResultDelivery::run_delivery_step(
    HeldCaller& caller, ApprovalPtr approval, approval::DeliveryAction action) {
  const approval::Record& record = approval->record;
  if (action == approval::DeliveryAction::wait) {
    co_await subscriptions_.wait_for_change(record.id);
    co_return co_await repository_.load_approval(record.id);
  }
  const bool is_reservation = action == approval::DeliveryAction::reserve;
  caller.may_have_reservation |= is_reservation;
  Mutator mutator = is_reservation
                        ? make_mutator(build_reservation(caller.recipient, record))
                        : make_mutator(approval::ExpireReservation{record.delivery.reservation_id});
  auto updated = co_await repository_.update_approval(approval, std::move(mutator));
  if (!updated) co_return std::unexpected(std::move(updated.error()));
  co_return std::move(updated->approval);
}

Task<> ResultDelivery::confirm_delivery(std::shared_ptr<HeldCaller> caller) {
  const ApprovalPtr approval = caller->delivered_approval;
  if (!approval) co_return;
  caller->may_have_reservation = false;
  const approval::ResultDelivered event{approval->record.status};
  co_await repository_.update_until_committed(approval, make_mutator(event));
}

Task<> ResultDelivery::abandon_call(std::shared_ptr<HeldCaller> caller) {
  if (caller->approval_id.empty()) co_return;
  co_await update_by_id(caller->approval_id, make_mutator(approval::CallAbandoned{}));
}

Task<> ResultDelivery::update_by_id(std::string id, Mutator mutator) {
  auto approval = co_await repository_.load_approval(id);
  while (is_ledger_unavailable(approval)) {
    co_await repository_.get_tick_queue().wait();
    approval = co_await repository_.load_approval(id);
  }
  if (approval) co_await repository_.update_until_committed(*approval, std::move(mutator));
}

}  // namespace holdpoint::approvals
