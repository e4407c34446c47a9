#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/model/policy.hpp"

namespace holdpoint::policy {

// A requirement that is weaker in one rule than in a baseline rule.
struct RuleRelaxation {
  std::string_view key;
  std::string strict, loose;
};
std::vector<RuleRelaxation> find_relaxations(const Rule& rule, const Rule& baseline);
// Whether find_relaxations(rule, baseline) is not empty.
bool is_more_permissive(const Rule& rule, const Rule& baseline);

}  // namespace holdpoint::policy
