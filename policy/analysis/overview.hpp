#pragma once

#include <string>

#include "policy/base/report.hpp"
#include "policy/model/policy.hpp"

namespace holdpoint::policy {

// Formats a table of operations, verdicts and approvers for each API, or only for `only_api`. The
// first matching row applies to a call.
std::string format_overview(const Policy& policy, std::string_view only_api, ReportFormat format);

}  // namespace holdpoint::policy
