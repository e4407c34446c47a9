#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "gateway/approvals/approval_repository.hpp"
#include "gateway/approvals/budget_charge.hpp"

namespace holdpoint::approvals {

// Charges and refunds budgets. Each account is one ledger row, written by compare-and-swap, so its
// limit holds across replicas. Concurrent operations share one read and one transaction, so a
// replica never conflicts with itself. Every failure leaves a charge in place, and none loses one.
class BudgetService {
 public:
  explicit BudgetService(ApprovalRepository& repository) : repository_(repository) {}

  // Commits a charge to every budget of `request`, or to none if one blocks the call. Fails with
  // ledger_unavailable.
  Task<ServiceResult<BudgetDecision>> charge_budgets(BudgetRequest request);
  // Returns the uses of `record` with their current balances, and charges nothing.
  Task<ServiceResult<std::vector<approval::BudgetUse>>> check_budgets(
      const approval::Record& record);
  // If the ledger cannot be read, retry_deferred_refunds() commits the refund later.
  Task<> refund_charge(BudgetCharge charge);
  void retry_deferred_refunds();

  // Returns the accounts that `reader` may see, or those of all tenants for nullopt.
  Task<ServiceResult<std::vector<approval::BudgetReport>>> list_budgets(
      std::optional<approval::Principal> reader);

 private:
  struct Operation;
  class Batch;

  Task<> run_operation(Operation& operation);
  Task<> process_queue();
  Task<ServiceResult<void>> try_commit(std::vector<Operation*>& operations);
  Task<ServiceResult<std::vector<approval::BudgetAccount>>> read_accounts(
      const std::optional<approval::Principal>& reader);

  ApprovalRepository& repository_;
  std::deque<Operation*> queue_;
  bool is_processing_ = false;
  std::vector<BudgetCharge> deferred_refunds_;
};

}  // namespace holdpoint::approvals
