#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "approval/deduplication.hpp"
#include "gateway/approvals/prepared_call.hpp"
#include "gateway/approvals/replica_registry.hpp"
#include "gateway/approvals/subscription_registry.hpp"

namespace holdpoint::approvals {

class ResultDelivery;

// The service's state for one submitted call. If it is destroyed, on any thread, with an
// unconfirmed reservation, it releases the outcome to the next call.
struct HeldCaller {
  HeldCaller() = default;
  HeldCaller(const HeldCaller&) = delete;
  ~HeldCaller();

  void send_outcome(Outcome outcome) const {
    if (!is_closed) listener(std::move(outcome));
  }

  std::weak_ptr<ResultDelivery*> delivery;  // a Hold may outlive the service
  OutcomeListener listener;
  bool is_held = false;                 // it waits for outcomes after the first
  std::atomic<bool> is_closed = false;  // its Hold was destroyed

  // Ledger thread only.
  approval::Recipient recipient;
  bool has_joined = false, may_have_reservation = false;
  std::string approval_id;
  std::int64_t notified_version = 0;
  ApprovalPtr delivered_approval;  // the terminal version whose outcome it was given
};

// Any thread.
[[nodiscard]] std::unique_ptr<Hold> create_hold(std::shared_ptr<HeldCaller> caller);

// A stored response that is not among the blobs of `approval` is reported as unavailable.
Outcome build_outcome(const Approval& approval, bool is_replay, Time now);

// Gives submitted calls their outcomes. A response goes to one call only: the call reserves it in
// the ledger, its connection writes it, and the delivery is then confirmed or released.
class ResultDelivery {
 public:
  ResultDelivery(ApprovalRepository& repository, const ReplicaRegistry& replicas,
                 SubscriptionRegistry& subscriptions)
      : repository_(repository), replicas_(replicas), subscriptions_(subscriptions) {}

  // Any thread.
  [[nodiscard]] std::shared_ptr<HeldCaller> create_caller(const PreparedCall& call,
                                                          OutcomeListener listener);

  // Gives `caller` the current outcome of `approval`, and then each later one. There must be no
  // suspension between reading or committing `approval` and this call, or a change could be missed.
  void attach_caller(const std::shared_ptr<HeldCaller>& caller, const ApprovalPtr& approval);
  void handle_approval_change(const ApprovalPtr& approval);

  [[nodiscard]] bool may_have_held_caller(const approval::Record& record) const {
    return is_newest_caller_remote(record) || find_newest_caller(record.id);
  }
  // Reserves the outcome of the uncommitted `record` for the newest held caller, if that is in this
  // process, and returns the caller.
  std::shared_ptr<HeldCaller> reserve_for_newest_caller(approval::Record& record,
                                                        const approval::TransitionContext& context);

 private:
  friend struct HeldCaller;
  friend class CallerHold;

  [[nodiscard]] std::shared_ptr<HeldCaller> find_newest_caller(const std::string& id) const;
  [[nodiscard]] bool is_newest_caller_remote(const approval::Record& record) const;
  Task<> deliver_outcome(std::shared_ptr<HeldCaller> caller, ApprovalPtr approval, bool is_replay);
  Task<ServiceResult<ApprovalPtr>> run_delivery_step(HeldCaller& caller, ApprovalPtr approval,
                                                     approval::DeliveryAction action);
  Task<> confirm_delivery(std::shared_ptr<HeldCaller> caller);
  Task<> abandon_call(std::shared_ptr<HeldCaller> caller);
  // Applies `mutator` to approval `id`, retrying for as long as the ledger is unavailable.
  Task<> update_by_id(std::string id, Mutator mutator);

  ApprovalRepository& repository_;
  const ReplicaRegistry& replicas_;
  SubscriptionRegistry& subscriptions_;
  std::atomic<std::uint64_t> caller_count_ = 0;
  const std::shared_ptr<ResultDelivery*> self_ = std::make_shared<ResultDelivery*>(this);
};

}  // namespace holdpoint::approvals
