#include "gateway/approvals/decision_handler.hpp"

#include <utility>

#include "approval/access.hpp"
#include "gateway/approvals/revisions.hpp"

namespace holdpoint::approvals {
namespace {

// Adds the approval's id to `result`, or replaces `result` with an error if the ledger fails.
Task<> withdraw_call_of_run(ApprovalRepository& repository, ApprovalPtr approval,
                            const approval::Withdraw& event,
                            ServiceResult<RunWithdrawalResult>& result) {
  const auto updated = co_await repository.apply_event(approval, event);
  if (is_ledger_unavailable(updated)) result = std::unexpected(updated.error());
  if (!result) co_return;
  if (updated && updated->is_changed) result->withdrawn.push_back(approval->record.id);
  if (!updated && updated.error().code == "approval_too_late") {
    result->too_late.push_back(approval->record.id);
  }
}

}  // namespace

ServiceResult<approval::View> build_reader_view(const ApprovalRepository& repository,
                                                const approval::Record& record,
                                                const Approval& source,
                                                const approval::Principal& reader) {
  auto view = repository.build_view(record, reader);
  if (view) view->stored_content = source.get_blob(ledger::Slot::view);
  return view;
}

Task<DecisionHandler::ViewResult> DecisionHandler::decide_approval(std::string id,
                                                                   approval::Decide decision) {
  bool revalidate = true;
  co_return co_await retry_on_conflict(
      [&] { return try_decide(id, decision, std::exchange(revalidate, false)); });
}

Task<ServiceResult<ApprovalPtr>> DecisionHandler::load_for_decision(
    const std::string& id, const approval::Decide& decision) {
  using enum ledger::Slot;
  // An approval also reads the request, so that the send needs no second read. Changes are
  // validated against it.
  const bool needs_request = decision.request.approve || !decision.request.changes.empty();
  return repository_.load_approval(
      id, needs_request ? std::vector{view, request, token} : std::vector{view});
}

Task<DecisionHandler::ViewResult> DecisionHandler::try_decide(const std::string& id,
                                                              const approval::Decide& decision,
                                                              bool revalidate) {
  const auto loaded = co_await load_for_decision(id, decision);
  if (!loaded) co_return std::unexpected(loaded.error());
  const ApprovalPtr& approval = *loaded;
  const approval::Record& record = approval->record;
  const bool is_visible = approval::can_view(decision.by, record.caller, record.requirements);
  if (is_visible && revalidate && revalidator_.needs_revalidation(record)) {
    co_await revalidator_.void_if_invalid(approval);
    co_return co_await try_decide(id, decision, false);
  }

  const approval::TransitionContext context = repository_.build_context();
  if (approval::predates_restore(record, context.restore_time)) {
    const auto restored = co_await repository_.apply_event(approval, approval::LedgerRestored{});
    co_return std::unexpected(restored ? make_conflict_error() : restored.error());
  }
  auto mutation = build_mutation(record, decision, context);
  if (!mutation) {
    co_await record_refusal(approval, {decision, mutation.error().code});
    co_return std::unexpected(std::move(mutation.error()));
  }
  auto extended = co_await permissions_.apply_decision(*approval, decision, *mutation);
  if (extended && !decision.request.changes.empty()) {
    extended = co_await bind_requested_changes(repository_, client_, *approval, *mutation);
  }
  if (!extended) co_return std::unexpected(std::move(extended.error()));
  const auto decided = co_await repository_.commit_mutation(approval, std::move(*mutation));
  if (!decided) co_return std::unexpected(decided.error());

  dispatcher_.try_dispatch(*decided);
  co_return build_reader_view(repository_, (*decided)->record, **decided, decision.by);
}

Task<> DecisionHandler::record_refusal(ApprovalPtr approval, approval::DecisionRefused event) {
  // The event would disclose one tenant's principals to another tenant.
  if (event.decision.by.tenant != approval->record.caller.tenant) co_return;
  // A principal who cannot view the approval must not be able to add events to its timeline.
  const bool is_visible = event.code != approval::make_not_found_error().code;
  const auto mutator = [&](const approval::Record& record,
                           const approval::TransitionContext& context) {
    auto mutation = build_mutation(record, event, context);
    if (!mutation) return mutation;
    // A refusal changes nothing that subscribers or notifications report.
    auto audit_event = *std::exchange(mutation->transition.event, std::nullopt);
    mutation->transaction.events.push_back({is_visible ? record.id : "",
                                            std::string(audit_event.type), context.now,
                                            std::move(audit_event.detail)});
    return mutation;
  };
  std::ignore = co_await repository_.update_approval(std::move(approval), mutator);
}

Task<DecisionHandler::ViewResult> DecisionHandler::update_and_view(approval::Principal reader,
                                                                   std::string id,
                                                                   Mutator mutator) {
  std::vector blobs{ledger::Slot::view};
  const auto loaded = co_await repository_.load_approval(std::move(id), std::move(blobs));
  if (!loaded) co_return std::unexpected(loaded.error());
  const auto updated = co_await repository_.update_approval(*loaded, std::move(mutator));
  if (!updated) co_return std::unexpected(updated.error());
  co_return build_reader_view(repository_, updated->approval->record, **loaded, reader);
}

Task<ServiceResult<RunWithdrawalResult>> DecisionHandler::withdraw_run(
    approval::Principal principal, std::string run) {
  Scan scan =
      repository_.scan({.indexes = {IndexKeyBuilder::get_run_index_name(principal.tenant, run)}});
  const approval::Withdraw event{std::move(principal)};
  ServiceResult<RunWithdrawalResult> result;
  while (result && scan.has_more()) {
    const auto approvals = co_await scan.read_approvals();
    if (!approvals) co_return std::unexpected(approvals.error());
    std::vector<Task<>> withdrawals;
    for (const auto& approval : *approvals) {
      withdrawals.push_back(withdraw_call_of_run(repository_, approval, event, result));
    }
    co_await when_all(std::move(withdrawals));
  }
  co_return result;
}

}  // namespace holdpoint::approvals
