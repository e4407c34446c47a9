#include "gateway/cli/eval/test_process.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>

namespace holdpoint::eval {
namespace {

std::atomic<pid_t> test_group = 0;

void forward_signal(int signal) {
  kill(-test_group, signal);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

Expected<void> TestProcess::start(std::vector<std::string> command, bool quiet) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (auto& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (quiet) posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  // A new session: a background process group would be stopped when a debugger reads the terminal.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const int error = posix_spawnp(&id_, words[0], &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    return std::unexpected(
        Error{fmt::format("cannot run {}: {}", command[0], std::strerror(error))});
  test_group = id_;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) std::signal(signal, forward_signal);
  return {};
}

std::optional<int> TestProcess::poll_exit_status() {
  if (int status = 0; !status_ && waitpid(id_, &status, WNOHANG) == id_) status_ = status;
  return status_;
}

void TestProcess::kill_group() const {
  kill(-id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

}  // namespace holdpoint::eval
