#include "policy/analysis/budget_analysis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <string>

#include "policy/analysis/relaxations.hpp"
#include "policy/base/printable.hpp"
#include "policy/model/describe.hpp"
#include "policy/model/policy_hash.hpp"

namespace holdpoint::policy {
namespace {

// Returns the operations of `budget`, and its whole methods as one more entry.
std::vector<Entry> list_budget_entries(const Budget& budget) {
  std::vector<Entry> entries = budget.rule.operations;
  if (!budget.rule.methods.empty())
    entries.push_back({.at = budget.rule.at, .methods = budget.rule.methods});
  return entries;
}

void lint_budget_entry(const ApiClauses& clauses, const Budget& budget, const Entry& entry,
                       yaml::Diagnostics& warnings) {
  const Methods methods = entry.methods.add_implied_head() & clauses.api.allowed_methods;
  if (entry.unresolved) {
    warnings.add_message(
        entry.at, fmt::format("operationId {} is unresolved, so the budget {} covers {}; add its "
                              "path, or name an OpenAPI file that has it",
                              quote_text(entry.operation_id), budget.name,
                              format_description(Entry{}, entry.methods)));
  } else if (clauses.allows.get_overlapping_methods(entry, methods).empty()) {
    warnings.add_message(entry.at, fmt::format("the budget {} covers {}, which is not allowed",
                                               budget.name, format_description(entry)));
  }
  if (!budget.has_approvers()) return;
  const Clause* gate = clauses.gates.find_overlapping(entry, false, [&](const Clause& other) {
    return !(other.methods & methods).empty() && !budget.is_decided_by(*other.rule);
  });
  if (gate == nullptr) return;
  warnings.add_message(
      entry.at, fmt::format("a call that rule {} (line {}) gates is refused if it exceeds the "
                            "budget {}, since the rule has other deciders",
                            gate->rule->index, gate->rule->at.line, budget.name));
}

bool is_looser_budget(const Budget& after, const Budget& before) {
  const auto get_selectors = [](const Budget& budget) {
    std::set<std::string> texts;
    for (const Entry& entry : list_budget_entries(budget)) {
      texts.insert(to_canonical_text(entry) + describe_target(entry));
    }
    return texts;
  };
  // Another `sum` or `per` starts new accounts.
  return after.max > before.max || after.window < before.window || after.per != before.per ||
         after.get_sum_text() != before.get_sum_text() ||
         (after.reconciled_restore != before.reconciled_restore &&
          !after.reconciled_restore.empty()) ||
         !std::ranges::includes(get_selectors(after), get_selectors(before)) ||
         (after.has_approvers() &&
          (!before.has_approvers() || is_more_permissive(after.rule, before.rule)));
}

const Budget* find_budget_by_name(const Api& api, const std::string& name) {
  const auto found = std::ranges::find(api.budgets, name, &Budget::name);
  return found == api.budgets.end() ? nullptr : &*found;
}

}  // namespace

void lint_budgets(const ApiClauses& clauses, yaml::Diagnostics& warnings) {
  for (const Budget& budget : clauses.api.budgets) {
    for (const Entry& entry : list_budget_entries(budget)) {
      lint_budget_entry(clauses, budget, entry, warnings);
    }
  }
}

std::vector<Change> diff_budgets(const Api& before, const Api& after) {
  using enum Change::Effect;
  std::vector<Change> changes;
  for (const Budget& budget : after.budgets) {
    const Budget* old = find_budget_by_name(before, budget.name);
    if (old == nullptr) {
      // A budget's approvers decide only calls that were allowed without them.
      changes.push_back(
          {tightening, after.name,
           fmt::format("budget {}: none -> {}", budget.name, format_description(budget))});
    } else if (to_canonical_text(*old) != to_canonical_text(budget)) {
      changes.push_back({is_looser_budget(budget, *old) ? loosening : tightening, after.name,
                         fmt::format("budget {}: {} -> {}", budget.name, format_description(*old),
                                     format_description(budget))});
    }
  }
  for (const Budget& budget : before.budgets) {
    if (find_budget_by_name(after, budget.name) != nullptr) continue;
    changes.push_back(
        {loosening, after.name,
         fmt::format("budget {}: {} -> none", budget.name, format_description(budget))});
  }
  return changes;
}

}  // namespace holdpoint::policy
