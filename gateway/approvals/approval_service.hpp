#pragma once

#include <cstdint>
#include <expected>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "approval/decision_request.hpp"
#include "approval/errors.hpp"
#include "approval/standing.hpp"
#include "approval/view.hpp"
#include "gateway/approvals/approval_filter.hpp"
#include "gateway/approvals/budget_charge.hpp"
#include "gateway/approvals/settings.hpp"
#include "gateway/approvals/submission.hpp"
#include "gateway/approvals/upstream_client.hpp"

namespace holdpoint::ledger {
class Ledger;
}
namespace holdpoint::identity {
struct Caller;
}

namespace holdpoint::approvals {

class AgentRegistry;
class FreezeTable;

// Without `run`, a filter of only pending, approved, sending and unknown sorts by priority, then by
// expiry. Any other filter sorts newest first. A page ends early after 8 MiB of content or 50,000
// scanned records.
struct ApprovalPage {
  std::vector<approval::View> approvals;
  std::string next_cursor;  // empty on the last page
};

struct RunWithdrawalResult {
  std::vector<std::string> withdrawn, too_late;  // approval ids
};

// An empty `id` means that changes may have been missed, and the subscriber must read again.
struct ApprovalChange {
  std::string id;
  approval::Status status = approval::Status::pending;
};

// Destroying it unsubscribes. A listener call in progress on the ledger's thread still completes.
using Subscription = std::shared_ptr<void>;

struct Backlog {
  std::int64_t pending = 0;  // on all replicas
  Duration oldest{};         // the greatest age among the 1,000 that expire next
};

// Parks gated calls, records decisions, and sends each approved call at most once. Every result
// that it reports has been committed.
//
// All its state belongs to the ledger's thread. The coroutines must run there, and other threads
// enter with `co_await run_on(service.get_executor(), service.get_approval(...))`. The functions of
// the first group are the exception: any thread may call them, and they do not block.
class ApprovalService {
 public:
  using Principal = approval::Principal;
  template <class T>
  using Operation = Task<std::expected<T, HttpError>>;

  // Deadlines use the ledger's clock, and intervals use `clock`. Stop the ledger and the event
  // loops before destroying the service.
  ApprovalService(ledger::Ledger& ledger, UpstreamClient& client, Settings settings,
                  SteadyClock clock = std::chrono::steady_clock::now);
  ~ApprovalService();

  // Any thread.

  [[nodiscard]] Executor& get_executor();
  [[nodiscard]] const FreezeTable& get_freeze_table() const;
  [[nodiscard]] AgentRegistry& get_agent_registry();

  // Records an agent's activity, and returns FreezeTable::check_caller().
  [[nodiscard]] std::optional<HttpError> admit_caller(const identity::Caller& caller, Time now);

  // Call every 100 ms. It drives expiry, heartbeats, retries and retention.
  void run_periodic_tasks();

  // Parks the call, or joins the approval that it repeats. `listener` receives `waiting` any number
  // of times, then at most one other outcome. Always wait for the first outcome, which the ledger's
  // timeout bounds. The body is hashed on the calling thread.
  [[nodiscard]] std::unique_ptr<Hold> submit_call(Submission submission, OutcomeListener listener);

  // Whether an allowed call must be buffered and submitted too, because it may match an approval
  // that was parked under another policy. A call with Holdpoint-Approval always must. It costs one
  // atomic load, unless the policy changed in the last two days. `path` has no query.
  [[nodiscard]] bool may_match_approval(const Principal& caller, std::string_view api,
                                        std::string_view method, std::string_view path) const;

  // Whether a live replica has a newer policy, so that this one does not send or void some calls.
  [[nodiscard]] bool is_policy_outdated() const;

  // Before forwarding an allowed PUT, PATCH or DELETE: if the first returns true, await the second
  // on the calling executor, `origin`. Neither waits for a ledger that is known to be unavailable.
  [[nodiscard]] bool may_invalidate_replays(std::string_view tenant, std::string_view api,
                                            std::string_view path) const;
  Task<> invalidate_replays(std::string_view tenant, std::string_view api, std::string_view path,
                            Executor& origin = Executor::get_current());

  // Reports each change, on any replica, of approval `id`, or with an empty `id` of all approvals
  // that `reader` can view. A change may be reported twice. To miss none, subscribe before reading.
  [[nodiscard]] Subscription subscribe_to_changes(Principal reader, std::string id,
                                                  std::function<void(ApprovalChange)> listener);

  // Life cycle.

  // Makes this replica's policy the current one, and starts recovery. Returns false if the ledger
  // is unavailable; the service then keeps retrying. Serve calls only after it returns.
  Task<bool> start_service();
  // Must complete before any call is evaluated under the new policy. It does not wait for its
  // audit event to be committed.
  Task<> reload_settings(Settings settings);
  // Replaces only Settings::directory, and records its changes of keys and roles.
  Task<> reload_directory(std::shared_ptr<const identity::Directory> directory);
  // Starts no more sends, and returns once those in flight are recorded. Keep calling
  // run_periodic_tasks() until then.
  Task<> drain_sends();

  // Approvals.

  Operation<ApprovalPage> list_approvals(Principal reader, ApprovalFilter filter);
  // For a filter whose is_search() is true. Sorts newest first. `event_loop` is the caller's.
  Operation<ApprovalPage> search_approvals(Principal reader, ApprovalFilter filter,
                                           Executor& event_loop);
  // Returns one sample for each match, without pages.
  Operation<std::vector<OutcomeSample>> collect_outcomes(Principal reader, ApprovalFilter filter,
                                                         Executor& event_loop);
  Operation<approval::View> get_approval(Principal reader, std::string id);
  Operation<approval::View> decide_approval(Principal decider, std::string id,
                                            approval::DecisionRequest request);
  Operation<approval::View> withdraw_approval(Principal principal, std::string id);
  Operation<RunWithdrawalResult> withdraw_run(Principal principal, std::string run);
  Operation<approval::View> resolve_approval(Principal decider, std::string id,
                                             approval::Resolution resolution);
  // Returns the current outcome, to the approval's caller only, and marks a terminal outcome as
  // delivered. Fails with `overloaded` if `reserve_memory` is set and refuses the response's size.
  using MemoryReserver = std::function<bool(std::size_t)>;
  Operation<Outcome> get_result(Principal caller, std::string id, MemoryReserver reserve_memory);
  // Returns the audit events, oldest first. A detail has `digest`, `policy` and, where they apply,
  // `who`, `actor`, `chain`, `roles`, `via`, `comment`, `code`, `problem` and `upstream_status`.
  Operation<std::vector<ledger::Event>> get_timeline(Principal reader, std::string id);

  // Returns at most 1,000: those for the reader's calls, and those that the reader could grant.
  Operation<std::vector<approval::StandingPermission>> list_standing_permissions(Principal reader);
  Operation<approval::StandingPermission> revoke_standing_permission(Principal principal,
                                                                     std::string id);

  // Budgets; see BudgetService. Gated calls are charged when they are dispatched.

  Operation<BudgetDecision> charge_budgets(BudgetRequest request);
  Task<> refund_budgets(BudgetCharge charge);
  Operation<std::vector<approval::BudgetReport>> list_budgets(std::optional<Principal> reader);

  // Notifications and metrics.

  // Returns the approval as an auditor sees it.
  Operation<approval::View> get_channel_view(std::string id);
  Operation<Backlog> get_backlog();
  Task<Statistics> get_statistics();

 private:
  struct Components;
  std::unique_ptr<Components> components_;
};

}  // namespace holdpoint::approvals
