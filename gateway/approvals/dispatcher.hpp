#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "gateway/approvals/active_approval_filter.hpp"
#include "gateway/approvals/budget_service.hpp"
#include "gateway/approvals/replay_invalidator.hpp"
#include "gateway/approvals/result_delivery.hpp"
#include "gateway/approvals/revalidator.hpp"

namespace holdpoint::approvals {

// Sends approved calls, at most once each. dispatch_approval() is the whole sequence.
class Dispatcher {
 public:
  Dispatcher(ApprovalRepository& repository, const ReplicaRegistry& replicas,
             Revalidator& revalidator, const ActiveApprovalFilter& filter,
             ReplayInvalidator& replay_invalidator, ResultDelivery& delivery,
             BudgetService& budgets, UpstreamClient& client)
      : repository_(repository),
        replicas_(replicas),
        revalidator_(revalidator),
        filter_(filter),
        replay_invalidator_(replay_invalidator),
        delivery_(delivery),
        budgets_(budgets),
        client_(client) {}

  // Starts or queues the send if `approval` is sendable now by this replica, and is not in flight
  // already. Otherwise the maintenance scan tries it again later.
  void try_dispatch(const ApprovalPtr& approval);

  // Tracks the latest version of each in-flight send, so that its next write does not conflict.
  void handle_approval_change(const ApprovalPtr& approval);
  [[nodiscard]] bool has_claimed(const std::string& id) const;
  // Whether the send of `id` is queued or has started here.
  [[nodiscard]] bool is_in_flight(const std::string& id) const { return in_flight_.contains(id); }

  // Makes no further claims, and returns once the result of every claimed send is committed.
  Task<> drain_sends();

 private:
  // `max_concurrent_sends` limits both counts.
  // One agent's sends under standing permissions. No person paces them, so they may take only a
  // share of the API's slots and queue.
  struct AgentLoad {
    int send_count = 0;
    WaitQueue queue;  // of sends beyond the share
  };
  struct ApiLoad {
    std::string api;
    int slot_count = 0;   // sends that are being prepared, or waiting for a response
    int claim_count = 0;  // claims with no committed result, which a crash makes unknown
    std::int64_t request_bytes = 0;
    std::set<std::string> locked_paths;  // of the `must_not_change` lookups of running sends
    WaitQueue queue;                     // of sends that wait for a slot
    std::map<std::pair<std::string, std::string>, AgentLoad> load_by_agent;  // by tenant and agent
  };
  enum class Phase : std::uint8_t { preparing, claimed, recording };
  struct InFlightSend {
    ApprovalPtr approval;  // the latest known version
    ApiLoad& load;
    Phase phase = Phase::preparing;
    std::optional<BudgetCharge> unused_charge;  // set while the request has had no effect
  };

  Task<> dispatch_with_api_limit(InFlightSend& send);
  [[nodiscard]] std::int64_t get_send_limit(const ApiLoad& load) const;
  [[nodiscard]] bool has_free_slot(const ApiLoad& load) const;
  void start_queued_sends(ApiLoad& load);
  Task<> dispatch_with_agent_limit(InFlightSend& send, AgentLoad& agent);
  Task<> dispatch_approval(InFlightSend& send);
  Task<> defer_send(const ValidatedCall& call, PrepareError error);
  Task<bool> charge_budgets(InFlightSend& send, const ValidatedCall& call);
  Task<ApprovalPtr> claim_approval(InFlightSend& send, const ValidatedCall& call);
  void invalidate_earlier_replays(const approval::Record& claimed);
  Task<> record_send_result(InFlightSend& send, const approval::Record& claimed, SendResult result);

  ApprovalRepository& repository_;
  const ReplicaRegistry& replicas_;
  Revalidator& revalidator_;
  const ActiveApprovalFilter& filter_;
  ReplayInvalidator& replay_invalidator_;
  ResultDelivery& delivery_;
  BudgetService& budgets_;
  UpstreamClient& client_;

  std::unordered_map<std::string, InFlightSend> in_flight_;  // by approval id
  std::map<std::string, ApiLoad> load_by_api_;
  bool is_draining_ = false;
  WaitQueue send_finished_;
};

}  // namespace holdpoint::approvals
