#include "gateway/approvals/revalidator.hpp"

#include "approval/park.hpp"
#include "approval/serialization.hpp"
#include "gateway/approvals/agent_registry.hpp"
#include "gateway/identity/directory.hpp"

namespace holdpoint::approvals {
namespace {

constexpr std::string_view corrupt_call_reason = "the stored call was altered outside the gateway";

bool has_request_blobs(const Approval& approval) {
  return approval.get_blob(ledger::Slot::request) &&
         (approval.record.payloads.token.empty() || approval.get_blob(ledger::Slot::token));
}

// Returns why `record` is invalid under `requirements`, or an empty string if it is valid.
std::string_view check_binding(const approval::Record& record,
                               const std::optional<approval::ApprovalRequirements>& requirements) {
  if (!requirements) {
    return "the policy has changed, and no longer gates this call or no longer allows it";
  }
  if (serialize_binding(*requirements) != serialize_binding(record.requirements)) {
    return "the policy has changed its approvers, its upstream or its revision";
  }
  if (record.attempts.resending &&
      !ascii::iequals(requirements->idempotency_header, record.requirements.idempotency_header)) {
    return "the policy no longer says that the upstream removes duplicates";
  }
  return {};
}

}  // namespace

StoredRequestPtr decode_verified_request(const Approval& approval) {
  if (!has_request_blobs(approval)) return nullptr;
  const approval::Record& record = approval.record;
  const std::string& bytes = *approval.get_blob(ledger::Slot::request);
  if (!constant_time_equals(approval::compute_digest(record, bytes), record.digest)) return nullptr;
  auto request = approval::decode_request(bytes);
  if (!request) return nullptr;
  const SharedBytes& token = approval.get_blob(ledger::Slot::token);
  return std::make_shared<StoredRequest>(record.id, record.caller, record.api, record.run,
                                         std::move(*request), token ? *token : std::string());
}

std::string_view Revalidator::find_revocation(const approval::Record& record, Time cutoff) const {
  if (!is_terminal(record) &&
      repository_.get_freeze_table().is_revoked(record.caller, record.created_at)) {
    return frozen_agent_reason;
  }
  const auto& directory = repository_.get_settings().directory;
  if (!directory || record.status > approval::Status::approved) return {};
  if (record.created_at <= cutoff && !directory->is_caller_current(record.caller, record.api)) {
    return "the agent no longer has a credential for this call";
  }
  for (const auto& decision : record.decisions) {
    if (decision.kind == approval::Decision::Kind::approve && decision.at <= cutoff &&
        !directory->can_still_approve(decision.person, decision.via, record.caller,
                                      record.requirements)) {
      return "a person who approved it has lost their credential or role";
    }
  }
  return {};
}

bool Revalidator::needs_revalidation(const approval::Record& record) const {
  if (!find_revocation(record).empty()) return true;
  return record.status <= approval::Status::approved &&
         !repository_.has_api_hash(record.api, record.api_hash) &&
         replicas_.has_current_policy(record.api);
}

Task<std::optional<ValidatedCall>> Revalidator::revalidate_approval(ApprovalPtr approval) {
  // A freeze that commits after this read finds the approval, and its void races the claim.
  if (repository_.is_shared() && approval->record.status != approval::Status::pending) {
    if (!co_await refresh_freeze_states(repository_, approval->record.caller))
      co_return std::nullopt;
  }
  if (!find_revocation(approval->record).empty()) {
    const auto reason = find_revocation(approval->record, replicas_.get_revocation_cutoff());
    if (reason.empty()) co_return std::nullopt;
    co_return co_await void_approval(approval, reason);
  }
  if (!has_request_blobs(*approval)) {
    std::vector blobs{ledger::Slot::request, ledger::Slot::token};
    auto loaded = co_await repository_.load_approval(approval->record.id, std::move(blobs));
    if (is_ledger_unavailable(loaded)) co_return std::nullopt;
    if (!loaded) co_return co_await void_approval(approval, corrupt_call_reason);
    approval = std::move(*loaded);
  }
  if (is_terminal(approval->record)) co_return std::nullopt;
  const StoredRequestPtr request = decode_verified_request(*approval);
  approval = drop_large_blobs(approval);
  if (!request) co_return co_await void_approval(approval, corrupt_call_reason);

  const approval::Record& record = approval->record;
  PolicyEvaluation evaluation{.api_hash = record.api_hash, .budgets = record.budgets};
  for (bool is_retry = false; !is_policy_current(record.api, evaluation.api_hash);
       is_retry = true) {
    // The service learns of a reload slightly before the event loops do.
    if (is_retry) co_await repository_.get_tick_queue().wait();
    evaluation =
        co_await run_on(client_.select_executor(), client_.evaluate_request(request), repository_);
    if (!replicas_.has_current_policy(record.api)) co_return std::nullopt;
  }
  if (evaluation.api_hash != record.api_hash) {
    for (const auto& requirements : evaluation.excess_requirements) {
      if (check_binding(record, requirements).empty()) evaluation.requirements = requirements;
    }
    const auto reason = check_binding(record, evaluation.requirements);
    if (!reason.empty()) co_return co_await void_approval(approval, reason);
  }
  co_return ValidatedCall{approval, request, std::move(evaluation.api_hash),
                          std::move(evaluation.budgets)};
}

Task<> Revalidator::void_if_invalid(ApprovalPtr approval) {
  co_await revalidate_approval(std::move(approval));
}

Task<std::optional<ValidatedCall>> Revalidator::void_approval(ApprovalPtr approval,
                                                              std::string_view reason) {
  std::ignore =
      co_await repository_.apply_event(std::move(approval), approval::Void{std::string(reason)});
  co_return std::nullopt;
}

}  // namespace holdpoint::approvals
