#include "gateway/approvals/approval_service.hpp"

#include <algorithm>
#include "approval/access.hpp"
#include "gateway/approvals/access_auditor.hpp"
#include "gateway/approvals/agent_registry.hpp"
#include "gateway/approvals/decision_handler.hpp"
#include "gateway/approvals/listing.hpp"
#include "gateway/approvals/maintenance_worker.hpp"
#include "gateway/approvals/submission_handler.hpp"
#include "gateway/identity/caller.hpp"
#include "gateway/identity/directory.hpp"

namespace holdpoint::approvals {
namespace {

// Interval for re-reading awaited approvals, in case a change notification is lost.
constexpr Duration poll_interval = std::chrono::seconds(3);
constexpr Duration activity_report_interval = std::chrono::seconds(10);

// Returns the APIs of `before` that `after` lacks or has with another hash.
NameSet find_changed_apis(const Settings& before, const Settings& after) {
  NameSet changed_apis;
  for (const auto& [name, hashes] : before.apis) {
    const auto other = after.apis.find(name);
    if (other == after.apis.end() || other->second.api_hash != hashes.api_hash) {
      changed_apis.insert(name);
    }
  }
  return changed_apis;
}

}  // namespace

// Constructs the components, and routes the change feed and the periodic tick to them.
struct ApprovalService::Components final : ChangeListener {
  Components(ledger::Ledger& ledger, UpstreamClient& upstream_client, Settings settings,
             SteadyClock clock)
      : client(upstream_client),
        repository(ledger, std::move(settings), std::move(clock), *this),
        search_index(ledger, repository) {
    repository.subscribe_to_ledger();
  }
  Components(const Components&) = delete;
  ~Components() override { repository.destroy_tasks(); }

  void handle_approval_change(const ApprovalPtr& approval, std::int64_t first_version,
                              bool is_local) override {
    maintenance.handle_approval_change(approval);
    agents.handle_approval_change(approval);
    dispatcher.handle_approval_change(approval);
    quota.handle_approval_change(approval->record);
    delivery.handle_approval_change(approval);
    subscriptions.publish_change(approval->record, first_version);
    // The replica that approves a call sends it, unless its policy is outdated.
    if (!is_local && replicas.is_divergent(approval->record.api)) dispatcher.try_dispatch(approval);
  }

  void handle_membership_change() override { repository.spawn_task(replicas.refresh_view()); }

  void handle_feed_gap() override {
    filter.mark_replays_incomplete();
    subscriptions.publish_gap();
    poll_held_approvals();
  }

  void poll_held_approvals() {
    auto ids = subscriptions.collect_held_ids();
    if (repository.is_shared()) repository.spawn_task(repository.poll_approvals(std::move(ids)));
  }

  void run_periodic_tasks() {
    repository.get_tick_queue().notify_all();
    repository.spawn_task(replicas.write_heartbeat_if_due());
    repository.spawn_task(access_auditor.record_changes());
    repository.spawn_task(search_index.update_in_background());
    maintenance.start_due_scans();
    agents.run_periodic_tasks();
    subscriptions.wake_waiters();
    quota.remove_expired_entries();
    budgets.retry_deferred_refunds();
    replay_invalidator.retry_failed_invalidations();
    if (const Instant now = repository.get_steady_time(); now >= next_poll_at) {
      next_poll_at = now + poll_interval;
      poll_held_approvals();
    }
  }

  // Fails with approval_not_found unless `reader` can view the approval.
  Task<ServiceResult<ApprovalPtr>> load_visible(const Principal& reader, std::string id,
                                                std::vector<ledger::Slot> blobs) {
    auto loaded = co_await repository.load_approval(std::move(id), std::move(blobs));
    if (loaded &&
        !approval::can_view(reader, (*loaded)->record.caller, (*loaded)->record.requirements)) {
      co_return std::unexpected(approval::make_not_found_error());
    }
    co_return loaded;
  }

  Task<> register_reload(bool is_new_policy) {
    co_await replicas.register_policy(is_new_policy
                                          ? ReplicaRegistry::PolicyLoad::changed_reload
                                          : ReplicaRegistry::PolicyLoad::unchanged_reload);
  }

  UpstreamClient& client;
  ApprovalRepository repository;
  SearchIndex search_index;
  AccessAuditor access_auditor{repository};
  ActiveApprovalFilter filter;
  SubscriptionRegistry subscriptions;
  CallPreparer preparer;
  StorageQuota quota{repository};
  BudgetService budgets{repository};
  ReplicaRegistry replicas{
      repository, [this](const ClusterView& view) { maintenance.handle_cluster_change(view); }};
  Revalidator revalidator{repository, replicas, client};
  LookupService lookups{repository, client};
  ReplayInvalidator replay_invalidator{repository};
  ResultDelivery delivery{repository, replicas, subscriptions};
  Dispatcher dispatcher{repository,         replicas, revalidator, filter,
                        replay_invalidator, delivery, budgets,     client};
  StandingPermissionService permissions{repository, replicas, client};
  SubmissionHandler submissions{repository, lookups,     subscriptions, delivery,
                                dispatcher, permissions, quota,         budgets};
  DecisionHandler decisions{repository, permissions, client, revalidator, dispatcher};
  MaintenanceWorker maintenance{repository, replicas, revalidator, filter, dispatcher, permissions};
  AgentRegistry agents{repository, permissions};
  Instant next_poll_at;
};

ApprovalService::ApprovalService(ledger::Ledger& ledger, UpstreamClient& client, Settings settings,
                                 SteadyClock clock)
    : components_(
          std::make_unique<Components>(ledger, client, std::move(settings), std::move(clock))) {}

ApprovalService::~ApprovalService() = default;

Executor& ApprovalService::get_executor() { return components_->repository; }

const FreezeTable& ApprovalService::get_freeze_table() const {
  return components_->repository.get_freeze_table();
}

AgentRegistry& ApprovalService::get_agent_registry() { return components_->agents; }

std::optional<HttpError> ApprovalService::admit_caller(const identity::Caller& caller, Time now) {
  const Principal& principal = caller.principal;
  if (now >= caller.next_activity_report_at && principal.kind == Principal::Kind::agent) {
    caller.next_activity_report_at = now + activity_report_interval;
    get_executor().post_task(components_->agents.record_activity(
        {principal.tenant, principal.actor}, /*has_jwt=*/caller.key_sha256.empty()));
  }
  return get_freeze_table().check_caller(principal);
}

void ApprovalService::run_periodic_tasks() {
  get_executor().post([this] { components_->run_periodic_tasks(); });
}

std::unique_ptr<Hold> ApprovalService::submit_call(Submission submission,
                                                   OutcomeListener listener) {
  ApprovalRepository& repository = components_->repository;
  if (!repository.is_open()) {
    listener({.error = make_submission_unavailable_error()});
    return create_hold(std::make_shared<HeldCaller>());
  }
  PreparedCall call = components_->preparer.prepare_call(
      std::move(submission), repository.get_key_builder(), repository.get_time());
  auto caller = components_->delivery.create_caller(call, std::move(listener));
  // An allowed call may repeat an excess that is parked, or was sent, under the same policy.
  const bool may_repeat_excess = std::ranges::any_of(
      call.record.budgets, [](const auto& use) { return !use.limit.deciders.empty(); });
  if (call.is_gated || may_repeat_excess || !call.named_approval_id.empty() ||
      components_->filter.may_match_keys(call.record)) {
    repository.post_task(components_->submissions.submit_call(std::move(call), caller));
  } else {
    caller->send_outcome({.kind = Outcome::Kind::unrelated});
  }
  return create_hold(std::move(caller));
}

bool ApprovalService::may_match_approval(const Principal& caller, std::string_view api,
                                         std::string_view method, std::string_view path) const {
  // Before the ledger is first opened, earlier policies are unknown. Reads are served regardless,
  // since repeating one has no effect.
  return components_->filter.may_match_endpoint(caller, api, method, path) &&
         (components_->repository.is_open() ||
          (method != "GET" && method != "HEAD" && method != "OPTIONS"));
}

bool ApprovalService::may_invalidate_replays(std::string_view tenant, std::string_view api,
                                             std::string_view path) const {
  return components_->filter.may_have_replay(tenant, api, path);
}

Task<> ApprovalService::invalidate_replays(std::string_view tenant, std::string_view api,
                                           std::string_view path, Executor& origin) {
  ApprovalRepository& repository = components_->repository;
  if (!repository.is_open()) co_return;
  Task<> invalidation = components_->replay_invalidator.invalidate_replays(
      repository.get_key_builder().hash_resource_path(tenant, api, path), repository.get_time());
  if (!repository.is_available()) co_return repository.post_task(std::move(invalidation));
  co_await run_on(repository, std::move(invalidation), origin);
}

Subscription ApprovalService::subscribe_to_changes(Principal reader, std::string id,
                                                   std::function<void(ApprovalChange)> listener) {
  auto watcher = std::make_shared<Watcher>(std::move(reader), std::move(listener));
  get_executor().post([this, id = std::move(id), weak_watcher = std::weak_ptr(watcher)] {
    components_->subscriptions.add_watcher(id, weak_watcher);
  });
  return watcher;
}

Task<bool> ApprovalService::start_service() {
  co_await components_->agents.synchronize_table();
  co_return co_await components_->replicas.register_policy(ReplicaRegistry::PolicyLoad::start);
}

Task<> ApprovalService::reload_settings(Settings settings) {
  ApprovalRepository& repository = components_->repository;
  const NameSet changed_apis = find_changed_apis(repository.get_settings(), settings);
  const bool is_new_policy =
      !changed_apis.empty() || settings.apis.size() != repository.get_settings().apis.size();
  const auto ungated_scopes =
      find_removed_scopes(repository.get_settings().gated_scopes, settings.gated_scopes);
  co_await reload_directory(settings.directory);
  repository.set_settings(std::move(settings));
  if (!changed_apis.empty()) components_->maintenance.handle_policy_change(ungated_scopes);
  repository.spawn_task(components_->register_reload(is_new_policy));
}

Task<> ApprovalService::reload_directory(std::shared_ptr<const identity::Directory> directory) {
  Settings settings = components_->repository.get_settings();
  if (!directory || (settings.directory && *settings.directory == *directory)) co_return;
  settings.directory = std::move(directory);
  components_->repository.set_settings(std::move(settings));
  components_->maintenance.handle_changed_directory();
  components_->access_auditor.enqueue_current_directory();
  components_->repository.spawn_task(components_->access_auditor.record_changes());
}

bool ApprovalService::is_policy_outdated() const {
  return components_->replicas.is_policy_outdated();
}

Task<> ApprovalService::drain_sends() {
  co_await components_->dispatcher.drain_sends();
  co_await components_->replicas.unregister_replica();
}

auto ApprovalService::list_approvals(Principal reader, ApprovalFilter filter)
    -> Operation<ApprovalPage> {
  return read_approval_page(components_->repository, std::move(reader), std::move(filter));
}

auto ApprovalService::search_approvals(Principal reader, ApprovalFilter filter,
                                       Executor& event_loop) -> Operation<ApprovalPage> {
  Search search(components_->search_index, components_->repository, event_loop, reader, filter);
  co_return co_await read_search_page(components_->repository, search, reader, filter);
}

auto ApprovalService::collect_outcomes(Principal reader, ApprovalFilter filter,
                                       Executor& event_loop)
    -> Operation<std::vector<OutcomeSample>> {
  Search search(components_->search_index, components_->repository, event_loop, reader, filter);
  co_return co_await search.collect_samples();
}

auto ApprovalService::get_approval(Principal reader, std::string id) -> Operation<approval::View> {
  ApprovalRepository& repository = components_->repository;
  std::vector blobs{ledger::Slot::view};
  const auto loaded = co_await repository.load_approval(std::move(id), std::move(blobs));
  if (!loaded) co_return std::unexpected(loaded.error());
  auto view = build_reader_view(repository, (*loaded)->record, **loaded, reader);
  // An approver needs the current balances, and not those at parking.
  if (view && view->record.status == approval::Status::pending && !view->record.budgets.empty()) {
    auto uses = co_await components_->budgets.check_budgets(view->record);
    if (uses) view->record.budgets = std::move(*uses);
  }
  if (view) co_await components_->lookups.add_current_reading(*view);
  co_return view;
}

auto ApprovalService::get_channel_view(std::string id) -> Operation<approval::View> {
  ApprovalRepository& repository = components_->repository;
  std::vector blobs{ledger::Slot::view};
  const auto loaded = co_await repository.load_approval(std::move(id), std::move(blobs));
  if (!loaded) co_return std::unexpected(loaded.error());
  auto view =
      approval::build_channel_view((*loaded)->record, repository.get_time(), /*with_lookups=*/true);
  co_await components_->lookups.add_current_reading(view);
  view.stored_content = (*loaded)->get_blob(ledger::Slot::view);
  co_return view;
}

auto ApprovalService::decide_approval(Principal decider, std::string id,
                                      approval::DecisionRequest request)
    -> Operation<approval::View> {
  return components_->decisions.decide_approval(std::move(id),
                                                {std::move(decider), std::move(request)});
}

auto ApprovalService::withdraw_approval(Principal principal, std::string id)
    -> Operation<approval::View> {
  return components_->decisions.update_and_view(principal, std::move(id),
                                                make_mutator(approval::Withdraw{principal}));
}

auto ApprovalService::withdraw_run(Principal principal, std::string run)
    -> Operation<RunWithdrawalResult> {
  return components_->decisions.withdraw_run(std::move(principal), std::move(run));
}

auto ApprovalService::resolve_approval(Principal decider, std::string id,
                                       approval::Resolution resolution)
    -> Operation<approval::View> {
  return components_->decisions.update_and_view(
      decider, std::move(id), make_mutator(approval::Resolve{decider, std::move(resolution)}));
}

auto ApprovalService::get_result(Principal caller, std::string id, MemoryReserver reserve_memory)
    -> Operation<Outcome> {
  std::vector blobs{ledger::Slot::response};
  const auto loaded = co_await components_->load_visible(caller, std::move(id), std::move(blobs));
  if (!loaded) co_return std::unexpected(loaded.error());
  const ApprovalPtr& approval = *loaded;
  if (!approval::is_caller(caller, approval->record.caller)) {
    co_return std::unexpected(HttpError{
        403, "not_the_caller", "Only the agent that made the call may fetch its response."});
  }
  const SharedBytes& response = approval->get_blob(ledger::Slot::response);
  if (response && reserve_memory && !reserve_memory(response->size())) {
    co_return std::unexpected(HttpError{
        503, "overloaded", "The gateway is holding too many large bodies. Try again shortly."});
  }
  // The result can be fetched again, so it may be marked as delivered before it is written.
  const approval::ResultDelivered event{approval->record.status};
  const auto updated = co_await components_->repository.apply_event(approval, event);
  if (!updated) co_return std::unexpected(updated.error());
  co_return build_outcome(*approval, true, components_->repository.get_time());
}

auto ApprovalService::get_timeline(Principal reader, std::string id)
    -> Operation<std::vector<ledger::Event>> {
  const auto loaded = co_await components_->load_visible(reader, id, {});
  if (!loaded) co_return std::unexpected(loaded.error());
  co_return co_await components_->repository.read_events(std::move(id));
}

auto ApprovalService::list_standing_permissions(Principal reader)
    -> Operation<std::vector<approval::StandingPermission>> {
  return components_->permissions.list_permissions(std::move(reader));
}

auto ApprovalService::revoke_standing_permission(Principal principal, std::string id)
    -> Operation<approval::StandingPermission> {
  return components_->permissions.revoke_permission(std::move(principal), std::move(id));
}

auto ApprovalService::charge_budgets(BudgetRequest request) -> Operation<BudgetDecision> {
  return components_->budgets.charge_budgets(std::move(request));
}

Task<> ApprovalService::refund_budgets(BudgetCharge charge) {
  return components_->budgets.refund_charge(std::move(charge));
}

auto ApprovalService::list_budgets(std::optional<Principal> reader)
    -> Operation<std::vector<approval::BudgetReport>> {
  return components_->budgets.list_budgets(std::move(reader));
}

auto ApprovalService::get_backlog() -> Operation<Backlog> {
  return measure_backlog(components_->repository);
}

Task<Statistics> ApprovalService::get_statistics() {
  co_return components_->repository.get_statistics();
}

}  // namespace holdpoint::approvals
