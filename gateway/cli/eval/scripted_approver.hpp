#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "gateway/cli/client/client.hpp"
#include "gateway/cli/eval/case.hpp"

namespace holdpoint::eval {

struct Gate {
  std::string id, call;
  const Instruction* instruction = nullptr;  // null if none matched
  std::string status, upstream_status;
};

// Decides one test's approvals as its case file specifies. The gateway may have other users, so
// calls that are not attributable to the test are never decided.
class ScriptedApprover {
 public:
  // Keyed by credential variable. The HOLDPOINT_TOKEN client also polls.
  using Deciders = std::map<std::string, cli::Client>;

  ScriptedApprover(const Case& test, Deciders deciders, std::string run);

  // Records the approvals that existed before the test.
  [[nodiscard]] Expected<void> record_existing_approvals();
  // Decides the approvals created since the previous call.
  [[nodiscard]] Expected<void> decide_new_approvals();
  // Reads the outcomes. Returns false while an approved call has not ended.
  [[nodiscard]] Expected<bool> poll_outcomes();

  [[nodiscard]] const std::vector<Gate>& get_gates() const { return gates_; }
  [[nodiscard]] std::vector<std::string> list_failures() const;

 private:
  [[nodiscard]] const cli::Client& get_polling_client() const {
    return deciders_.at("HOLDPOINT_TOKEN");
  }
  [[nodiscard]] bool belongs_to_test(policy::Value approval) const;
  [[nodiscard]] std::int64_t count_uses(const Instruction& instruction) const;
  void decide_approval(policy::Value approval);

  const Case& case_;
  Deciders deciders_;
  std::string run_;
  std::set<std::string> seen_;
  std::vector<Gate> gates_;
  std::vector<std::string> errors_;
};

}  // namespace holdpoint::eval
