#pragma once

#include <string_view>

namespace holdpoint::approval {

// Calls whose Holdpoint-Run has this prefix are deduplicated only within that run, so that one
// `holdpoint eval` does not get the outcomes of the previous one. Holdpoint-Call already gives an
// agent the same ability.
inline constexpr std::string_view eval_run_prefix = "holdpoint-eval-";

}  // namespace holdpoint::approval
