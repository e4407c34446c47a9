#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "policy/base/error.hpp"

namespace holdpoint::eval {

// The command under test and its descendants; the agent is often a grandchild, as under `npm test`.
// Terminating signals are forwarded to them. At most one instance per process.
class TestProcess {
 public:
  // With `quiet`, its standard output goes to standard error.
  [[nodiscard]] Expected<void> start(std::vector<std::string> command, bool quiet);
  // Returns the waitpid() status, or nullopt while the command runs.
  [[nodiscard]] std::optional<int> poll_exit_status();
  // Sends SIGKILL to the process group.
  void kill_group() const;

 private:
  pid_t id_ = 0;
  std::optional<int> status_;
};

}  // namespace holdpoint::eval
