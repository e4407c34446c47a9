#pragma once

#include "policy/analysis/clauses.hpp"
#include "policy/yaml/diagnostics.hpp"

namespace holdpoint::policy {

// Warns of paths and conditions that probably match less than their author intended.
void lint_patterns(const ApiClauses& clauses, yaml::Diagnostics& warnings);

}  // namespace holdpoint::policy
