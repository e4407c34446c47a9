#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gateway/sandbox/mounts.hpp"
#include "gateway/sandbox/variables.hpp"

namespace holdpoint::sandbox {

// Inside the sandbox.
inline constexpr std::uint16_t relay_port = 8480;
inline constexpr std::string_view ca_path = "/run/holdpoint/ca.pem";
inline constexpr std::string_view ca_bundle_path = "/run/holdpoint/ca-bundle.pem";

// The first argument with which bubblewrap starts this executable.
inline constexpr std::string_view init_argument = "--sandbox-init";

// Runs inside the sandbox: passes a listening socket to the parent, and executes `command`, a
// null-terminated array. Returns an exit status only on failure.
int run_init(char** command);

// Returns the descriptor of an anonymous file, positioned at its start. It has close-on-exec set.
int create_memory_file(std::string_view content);

// The command of `holdpoint run`. Create it before any thread, since it blocks the signals that it
// forwards. At most one instance per process.
class Process {
 public:
  Process();

  // Starts `command` under bubblewrap. Returns the relay's listening socket, which belongs to the
  // sandbox's network namespace. The two files appear at `ca_path` and `ca_bundle_path`.
  [[nodiscard]] Expected<int> start_confined(const std::vector<std::string>& command,
                                             const Variables& variables, const MountPlan& mounts,
                                             int ca_fd, int ca_bundle_fd);
  [[nodiscard]] Expected<void> start_unconfined(const std::vector<std::string>& command,
                                                const Variables& variables);

  // Forwards signals until the command exits. Returns its exit status, or 128 plus its signal.
  // Fails if the command was killed because the host replaced a guarded path.
  [[nodiscard]] Expected<int> wait_for_exit();

 private:
  pid_t child_ = 0, guard_ = 0;
  int command_pidfd_ = -1, init_pidfd_ = -1;
  std::vector<Path> guarded_paths_;
};

}  // namespace holdpoint::sandbox
