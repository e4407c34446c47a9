#pragma once

#include <vector>

#include "policy/analysis/clauses.hpp"
#include "policy/analysis/diff.hpp"
#include "policy/yaml/diagnostics.hpp"

// What `policy check` and `policy diff` report about budgets.
namespace holdpoint::policy {

void lint_budgets(const ApiClauses& clauses, yaml::Diagnostics& warnings);
std::vector<Change> diff_budgets(const Api& before, const Api& after);

}  // namespace holdpoint::policy
