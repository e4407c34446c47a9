#pragma once

#include <vector>

#include "policy/analysis/diff.hpp"

namespace holdpoint::policy {

// Compares the keys of an API other than its methods, entries and rules.
std::vector<Change> diff_settings(const Api& before, const Api& after);

}  // namespace holdpoint::policy
