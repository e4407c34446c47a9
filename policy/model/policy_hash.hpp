#pragma once

#include <string>
#include <vector>

#include "policy/model/policy.hpp"

// Canonical texts, which are equal for semantically equal parts of a policy. They feed hashes that
// the ledger stores, so the text of a policy that does not use a new key must never change.
namespace holdpoint::policy {

std::string to_canonical_text(const Operand& operand);
std::string to_canonical_text(const Condition& condition);
// Covers the entry's selectors, conditions and summary.
std::string to_canonical_text(const Entry& entry);
// Requires the hash of the budget's rule.
std::string to_canonical_text(const Budget& budget);

// A key of an API, other than its methods, entries and rules, formatted for display.
struct Setting {
  std::string_view key;
  std::string value;  // empty if the key is not set
};
// Returns every setting, in a fixed order. Append new keys: they are hashed only when set.
std::vector<Setting> list_settings(const Api& api);

// Sets the `hash` members of the policy, its APIs and their rules.
void compute_policy_hashes(Policy& policy);

}  // namespace holdpoint::policy
