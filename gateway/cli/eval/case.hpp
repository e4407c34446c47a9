#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "policy/base/error.hpp"
#include "policy/base/time.hpp"
#include "policy/body/document.hpp"
#include "policy/model/path.hpp"

namespace holdpoint::eval {

// The decision for matching approvals, and their expected outcome.
struct Instruction {
  int line = 0;
  // Members that the approval must have. An object need only have the members that are given.
  std::vector<std::pair<std::string, policy::Document>> expected;
  std::string method;
  std::optional<policy::PathTemplate> path;

  bool approve = false;
  std::string comment;
  std::string changes;                  // a JSON object, for request_changes
  std::vector<std::string> token_envs;  // one for each person who decides

  std::optional<std::int64_t> times;  // nullopt for one or more
  std::string status;
  std::optional<std::int64_t> upstream_status;

  [[nodiscard]] bool matches(policy::Value approval) const;
};

struct Case {
  std::string agent;  // every new call of this agent belongs to the test, in any run
  Duration timeout = std::chrono::seconds(300);
  int exit_code = 0;
  std::vector<Instruction> gates;
};

// Reports each error as a `file:line:column: message` line.
Expected<Case> load_case(const std::filesystem::path& file);

}  // namespace holdpoint::eval
