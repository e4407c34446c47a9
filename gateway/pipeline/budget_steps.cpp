#include "gateway/pipeline/budget_steps.hpp"

#include <algorithm>
#include <utility>

#include "gateway/pipeline/evaluate_request.hpp"
#include "gateway/pipeline/forward_request.hpp"
#include "gateway/pipeline/hold_request.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/serialization.hpp"
#include "policy/match/header_filter.hpp"

namespace holdpoint::pipeline {
namespace {

// Only an API that declares `idempotency_header` executes a repeated request once, and upstreams
// ignore the key of a read.
bool may_be_budget_retry(const RequestContext& call) {
  const std::string& header = call.get_api().idempotency_header;
  return !header.empty() && !http::is_retryable_method(call.stream.get_method()) &&
         !call.stream.get_header(header).value_or("").empty();
}

// Evaluates the call again, now gated by `budget`, and holds it.
Task<OptionalError> park_excess(RequestContext& call, const policy::Budget& budget) {
  call.exceeded_budget = &budget;
  OptionalError error;
  if (is_slow_to_evaluate(call)) {
    error = co_await evaluate_request_on_worker(call);
  } else {
    error = evaluate_request(call);
  }
  if (!error) co_await hold_request(call);
  co_return error;
}

}  // namespace

bool needs_budget_submission(const RequestContext& call) {
  return !call.verdict.budgets.empty() && call.body &&
         (call.verdict.may_need_approval() || may_be_budget_retry(call));
}

void attach_budgets(RequestContext& call, approvals::Submission& submission) {
  submission.budgets = call.upstream->build_budget_uses(call.verdict);
  if (call.verdict.kind != policy::Verdict::Kind::allow || !may_be_budget_retry(call)) return;
  // The forwarded value is already specific to the caller. Of two, an upstream could use either.
  const auto is_key = [&](const Header& header) {
    return policy::is_same_header(header.name, call.get_api().idempotency_header);
  };
  const auto& headers = submission.request.headers;
  if (std::ranges::count_if(headers, is_key) != 1) return;
  const Header& key = *std::ranges::find_if(headers, is_key);
  if (!ascii::iequals(key.name, call.get_api().idempotency_header)) return;
  call.budget_retry_identity =
      compute_sha256({serialize(call.upstream->base_url.text, key.value), submission.canonical});
}

Task<OptionalError> forward_budgeted_request(RequestContext& call) {
  approvals::ApprovalService& service = call.approval_service;
  approvals::BudgetRequest request{call.caller->principal, call.get_api().name,
                                   call.upstream->build_budget_uses(call.verdict),
                                   call.budget_retry_identity};
  auto decision =
      co_await run_on(service.get_executor(), service.charge_budgets(std::move(request)));
  if (!decision) co_return std::move(decision.error());
  if (decision->charge) {
    call.budget_charge = std::make_unique<approvals::BudgetCharge>(std::move(*decision->charge));
    OptionalError error = co_await forward_request(call);
    if (call.budget_charge) co_await settle_budget_charge(call, /*may_have_effect=*/false);
    co_return error;
  }
  const auto& uses = decision->uses;
  const auto exceeded = std::ranges::find_if(uses, &approval::BudgetUse::is_exceeded);
  // A WebSocket handshake cannot be stored and sent later.
  const auto* const blocking =
      approval::find_blocking_budget(uses, call.is_upgrade ? "" : exceeded->limit.deciders);
  if (blocking != nullptr) co_return approval::make_budget_exceeded_error(*blocking);
  const auto index = static_cast<std::size_t>(exceeded - uses.begin());
  co_return co_await park_excess(call, *call.verdict.budgets.at(index).budget);
}

Task<> settle_budget_charge(RequestContext& call, bool may_have_effect) {
  const auto charge = std::move(call.budget_charge);
  if (may_have_effect) co_return;
  approvals::ApprovalService& service = call.approval_service;
  co_await run_on(service.get_executor(), service.refund_budgets(std::move(*charge)));
}

}  // namespace holdpoint::pipeline
