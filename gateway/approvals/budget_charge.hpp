#pragma once

#include <optional>
#include <string>
#include <vector>

#include "approval/budget.hpp"

// The input and the result of ApprovalService::charge_budgets().
namespace holdpoint::approvals {

struct BudgetRequest {
  approval::Principal caller;
  std::string api;
  std::vector<approval::BudgetUse> uses;  // only `limit` and `amount` are read
  // Equal only for attempts that the upstream executes at most once between them. They share one
  // charge. May be empty.
  std::string retry_identity;
  std::string deciders;  // serialize_deciders() of the people who approved the call, or empty
};

// A committed charge. Refund it at most once.
struct BudgetCharge {
  struct Entry {
    std::string account_key, retry_key;
    approval::Amount amount = 0;
    Time bucket_start;
    Time first_attempt_at;  // with a `retry_key`
  };
  std::vector<Entry> entries;
  Time restore_time;
};

struct BudgetDecision {
  std::vector<approval::BudgetUse> uses;  // in the order of the request
  std::optional<BudgetCharge> charge;     // nullopt if no budget was charged
};

// Whether a response with this status proves that the call had no effect.
constexpr bool is_refundable_status(int status) { return status / 100 == 4; }

}  // namespace holdpoint::approvals
