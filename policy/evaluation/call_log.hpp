#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "policy/base/error.hpp"
#include "policy/match/evaluate.hpp"

namespace holdpoint::policy {

// One evaluated call from the call log, which records no body, header or query value.
struct LoggedCall {
  std::string api, method, path;
  std::vector<std::string> query;
  std::string agent, requester, rpc_method, tool;
  bool has_body = false;
  bool method_override = false;  // denied for a `_method` field, which no policy permits
  std::string verdict;
  std::string deciders;  // of a gated call, as format_description() formats them
};

struct LogTotals {
  std::int64_t evaluated = 0;
  std::int64_t unreadable = 0;  // lines that are not JSON objects, such as truncated ones
  std::int64_t first_unreadable_line = 0;

  // Returns a message about the unreadable lines, or an empty string.
  [[nodiscard]] std::string format_warning() const;
};

// Visits each call that has a verdict, in constant memory. A file with no readable line at all is
// an error, unless it is empty.
[[nodiscard]] Expected<LogTotals> read_call_log(
    const std::filesystem::path& file, const std::function<void(const LoggedCall&)>& visit);

struct Reevaluation {
  Verdict verdict;
  // The input that the verdict depends on and the log lacks, such as "body". If set, `verdict` is
  // unreliable.
  std::string_view missing_input;
};
Reevaluation reevaluate_call(const Policy& policy, const LoggedCall& call);

}  // namespace holdpoint::policy
