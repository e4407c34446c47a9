#pragma once

#include <algorithm>

#include "policy/model/policy.hpp"

namespace holdpoint::policy {

inline bool has_body_condition(const Entry& entry) {
  return std::ranges::any_of(entry.when, [](const Condition& condition) {
    return condition.field.source == CallField::Source::body;
  });
}

// Visits the allow-list, the denials and the operations of each rule and budget. `api` may be
// const.
template <class AnyApi, class Visit>
void for_each_list(AnyApi& api, Visit visit) {
  visit(api.allowed);
  visit(api.denied);
  for (auto& rule : api.rules) visit(rule.operations);
  for (auto& budget : api.budgets) visit(budget.rule.operations);
}

template <class Visit>
void for_each_entry(const Api& api, Visit visit) {
  for_each_list(api, [&](const std::vector<Entry>& entries) {
    for (const Entry& entry : entries) visit(entry);
  });
}

template <class Visit>
void for_each_field(const std::optional<Summary>& summary, Visit visit) {
  if (!summary) return;
  for (const auto& part : summary->parts) {
    if (part.field) visit(*part.field);
    if (part.currency_field) visit(*part.currency_field);
  }
}

// Calls visit(field, position, entry) for each field in a condition, summary, lookup or `sum` of
// `api`. `entry` is null for a rule's summary and lookups, and for a `sum` over whole methods.
template <class Visit>
void for_each_field(const Api& api, Visit visit) {
  for_each_entry(api, [&](const Entry& entry) {
    for (const Condition& condition : entry.when) visit(condition.field, entry.at, &entry);
    for_each_field(entry.summary, [&](const CallField& field) { visit(field, entry.at, &entry); });
  });
  for (const Budget& budget : api.budgets) {
    const Rule& rule = budget.rule;
    for_each_field(rule.summary, [&](const CallField& field) { visit(field, rule.at, nullptr); });
    if (!budget.sum) continue;
    for (const Entry& entry : rule.operations) visit(*budget.sum, entry.at, &entry);
    if (!rule.methods.empty()) visit(*budget.sum, rule.at, nullptr);
  }
  for (const Rule& rule : api.rules) {
    for_each_field(rule.summary, [&](const CallField& field) { visit(field, rule.at, nullptr); });
    for (const Lookup& lookup : rule.lookups) {
      for_each_field(std::optional(lookup.path),
                     [&](const CallField& field) { visit(field, lookup.at, nullptr); });
    }
  }
}

}  // namespace holdpoint::policy
