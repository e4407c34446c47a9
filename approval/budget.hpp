#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "approval/principal.hpp"
#include "approval/requirements.hpp"
#include "policy/base/http_error.hpp"
#include "policy/base/time.hpp"
#include "policy/model/amount.hpp"

// The arithmetic of budgets. gateway/approvals/budget_service stores it in the ledger.
namespace holdpoint {
class JsonWriter;
}

namespace holdpoint::approval {

using policy::Amount;

// One budget of the policy.
struct BudgetLimit {
  std::string name;
  std::string sum;  // empty if calls are counted
  std::string per;  // agent, requester or api
  Amount max = 0;
  Duration window{};
  std::string deciders;  // serialize_deciders() of its approvers; empty if it has none
  std::string reconciled_restore;
  bool operator==(const BudgetLimit&) const = default;
};

// The state of one account of a budget.
struct BudgetBalance {
  Amount used = 0;
  // If set, a restore of the ledger at this time may have lost charges of the current window.
  std::optional<Time> suspended_by_restore;
  bool operator==(const BudgetBalance&) const = default;

  [[nodiscard]] Amount get_remaining(const BudgetLimit& limit) const {
    return suspended_by_restore ? 0 : std::max<Amount>(limit.max - used, 0);
  }
};

// One call under one budget.
struct BudgetUse {
  BudgetLimit limit;
  std::optional<Amount> amount;  // nullopt if it is missing, negative or unreadable
  BudgetBalance balance;         // without this call
  bool is_exceeded = false;
  bool operator==(const BudgetUse&) const = default;
};

// The charges of one agent, requester or API under one budget. Charges within 1% of the window
// share a bucket, which expires with its latest charge. The size is therefore bounded, and a charge
// never expires early.
struct BudgetAccount {
  struct Bucket {
    Time start;  // identifies the bucket
    Duration span{};
    Amount amount = 0;
    bool operator==(const Bucket&) const = default;
  };

  std::string api, name, sum, per;
  std::string tenant, subject;
  std::vector<Bucket> buckets;  // oldest first

  // Returns an account without charges.
  static BudgetAccount create_account(const Principal& caller, std::string_view api,
                                      const BudgetLimit& limit);
  [[nodiscard]] bool belongs_to(const BudgetLimit& limit) const;
  [[nodiscard]] BudgetBalance compute_balance(const BudgetLimit& limit, Time now,
                                              Time restore_time) const;
  // Returns the start of the bucket that has the charge.
  Time add_charge(Amount amount, Duration window, Time now);
  // Does nothing if the bucket has been removed.
  void remove_charge(Amount amount, Time bucket_start);
  [[nodiscard]] bool has_live_bucket(Time bucket_start, Duration window, Time now) const;
};

// One line of `GET /budgets`.
struct BudgetReport {
  std::string api, tenant, subject;
  BudgetLimit limit;
  BudgetBalance balance;
};

// Equal for requirements that the same people satisfy, whatever their `standing`.
std::string serialize_deciders(const ApprovalRequirements& requirements);

// Returns the first exceeded budget that an approval by `deciders` does not override, or null.
// `deciders` is empty for a call that no person approves.
const BudgetUse* find_blocking_budget(const std::vector<BudgetUse>& uses,
                                      std::string_view deciders);

// Completes the sentence "This call was not sent: ...".
std::string describe_excess(const BudgetUse& use);
HttpError make_budget_exceeded_error(const BudgetUse& use);

// Writes the member `budgets` of an approval, unless `uses` is empty.
void write_budget_uses(JsonWriter& out, const std::vector<BudgetUse>& uses);
void write_budget_report(JsonWriter& out, const BudgetReport& report);

}  // namespace holdpoint::approval
