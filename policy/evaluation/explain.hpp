#pragma once

#include <string>

#include "policy/base/report.hpp"
#include "policy/match/evaluate.hpp"

namespace holdpoint::policy {

// Returns one sentence that explains the verdict, for any kind of verdict.
std::string describe_reason(const Verdict& verdict);

// Formats the verdict with the entries and the rule that determined it, and their line numbers.
std::string explain_verdict(const Verdict& verdict, ReportFormat format);

}  // namespace holdpoint::policy
