#pragma once

#include "gateway/pipeline/request_context.hpp"

// The steps for an allowed call that a budget covers. The dispatcher charges gated calls.
namespace holdpoint::pipeline {

// Whether the call needs a Submission: to match the approval of an earlier excess, or to be
// recognized as a retry.
bool needs_budget_submission(const RequestContext& call);

// Adds the call's budgets to `submission`, and sets RequestContext::budget_retry_identity.
void attach_budgets(RequestContext& call, approvals::Submission& submission);

// Charges the budgets and forwards the call. A call that exceeds one is parked or refused.
Task<OptionalError> forward_budgeted_request(RequestContext& call);

// Ends RequestContext::budget_charge, with a refund unless the call `may_have_effect`.
Task<> settle_budget_charge(RequestContext& call, bool may_have_effect);

}  // namespace holdpoint::pipeline
