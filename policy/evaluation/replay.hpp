#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "policy/base/report.hpp"
#include "policy/evaluation/call_log.hpp"

namespace holdpoint::policy {

// The result of evaluating a call log under a policy.
struct Replay {
  [[nodiscard]] static Expected<Replay> replay_log(const Policy& policy,
                                                   const std::filesystem::path& log);

  // Calls with the same logged attributes and the same verdicts.
  struct Group {
    std::string api, method, path, rpc_method, tool;
    std::string was;
    std::string now;  // the new verdict or, in `undecided`, the missing input
    std::string reason;
    auto operator<=>(const Group&) const = default;
  };
  std::map<Group, std::int64_t> changed, undecided;
  std::int64_t unchanged = 0;
  LogTotals totals;
};

std::string format_report(const Replay& replay, ReportFormat format);

}  // namespace holdpoint::policy
