#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "gateway/approvals/dispatcher.hpp"
#include "gateway/approvals/lookup_service.hpp"
#include "gateway/approvals/prepared_call.hpp"
#include "gateway/approvals/result_delivery.hpp"
#include "gateway/approvals/standing_permissions.hpp"
#include "gateway/approvals/storage_quota.hpp"

namespace holdpoint::approvals {

HttpError make_submission_unavailable_error();

// Matches a submitted call against existing approvals, then joins one or parks a new one. The
// ledger's unique keys resolve a race between identical calls, on any replicas.
class SubmissionHandler {
 public:
  SubmissionHandler(ApprovalRepository& repository, LookupService& lookups,
                    SubscriptionRegistry& subscriptions, ResultDelivery& delivery,
                    Dispatcher& dispatcher, StandingPermissionService& permissions,
                    StorageQuota& quota, BudgetService& budgets)
      : repository_(repository),
        lookups_(lookups),
        subscriptions_(subscriptions),
        delivery_(delivery),
        dispatcher_(dispatcher),
        permissions_(permissions),
        quota_(quota),
        budgets_(budgets) {}

  // Gives `caller` its first outcome.
  Task<> submit_call(PreparedCall call, std::shared_ptr<HeldCaller> caller);

 private:
  struct Match;
  struct Matches;
  struct Attempt {
    ApprovalPtr approval;            // null for an allowed call that matches no approval
    bool must_wait = false;          // match again after the next change of `approval`
    bool must_read_lookups = false;  // the call is new: read its lookups, then match again
  };
  using AttemptResult = ServiceResult<Attempt>;
  struct RetryQueue {
    WaitQueue waiters;
    bool is_ledger_unavailable = false;
  };

  Task<AttemptResult> try_submit(const PreparedCall& call);
  Task<AttemptResult> retry_serially(const PreparedCall& call);
  Task<ServiceResult<Matches>> find_matches(const PreparedCall& call);

  Task<AttemptResult> join_approval(const PreparedCall& call, ApprovalPtr approval,
                                    const Match& key_match);
  Task<AttemptResult> park_call(const PreparedCall& call, const Matches& matches,
                                std::string repeats);
  Task<AttemptResult> commit_attempt(ApprovalPtr before, Mutation mutation);

  ApprovalRepository& repository_;
  LookupService& lookups_;
  SubscriptionRegistry& subscriptions_;
  ResultDelivery& delivery_;
  Dispatcher& dispatcher_;
  StandingPermissionService& permissions_;
  StorageQuota& quota_;
  BudgetService& budgets_;
  std::unordered_map<std::string, RetryQueue> retry_queues_;  // by the key that calls conflict on
};

}  // namespace holdpoint::approvals
