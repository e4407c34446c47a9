#include "gateway/sandbox/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <optional>
#include <ranges>
#include <tuple>

#include "gateway/net/socket.hpp"
#include "gateway/sandbox/seccomp.hpp"

namespace holdpoint::sandbox {
namespace {

using OwnedDescriptor = Socket;  // closes any kind of descriptor

// bubblewrap inherits the channel, the seccomp filter and the two CA files as descriptors 3 to 6.
constexpr int channel_fd = 3;

// What run_init() sends to the parent.
struct InitDescriptors {
  int listener, command_pidfd, init_pidfd;
};

// One byte with InitDescriptors attached.
struct InitMessage {
  InitMessage() = default;
  InitMessage(const InitMessage&) = delete;

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(InitDescriptors))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

// glibc 2.36 declares these two without C linkage.
int open_pidfd(pid_t pid) { return static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)); }
void send_signal(int pidfd, int signal) {
  ::syscall(SYS_pidfd_send_signal, pidfd, signal, nullptr, 0);
}

sigset_t make_signal_set(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

sigset_t get_awaited_signals() {
  return make_signal_set({SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH});
}

std::vector<char*> to_pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (auto& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// The child gets `descriptors` as 3, 4 and so on, and no others above 2.
Expected<pid_t> spawn_process(std::vector<std::string> arguments, const Variables& variables,
                              const std::vector<int>& descriptors,
                              const sigset_t& blocked_signals) {
  std::vector<std::string> assignments;
  for (const auto& [name, value] : variables)
    assignments.push_back(fmt::format("{}={}", name, value));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const int end_fd = channel_fd + static_cast<int>(descriptors.size());
  std::vector<OwnedDescriptor>
      copies;  // numbered above the targets, so that no dup2() overwrites a source
  for (int target = channel_fd; const int descriptor : descriptors) {
    const auto& copy = copies.emplace_back(::fcntl(descriptor, F_DUPFD_CLOEXEC, end_fd));
    posix_spawn_file_actions_adddup2(&actions, copy.get_descriptor(), target++);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, end_fd);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const sigset_t default_signals = make_signal_set({SIGXFSZ});
  posix_spawnattr_setsigdefault(&attributes, &default_signals);
  posix_spawnattr_setsigmask(&attributes, &blocked_signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, arguments.front().c_str(), &actions, &attributes,
                                 to_pointers(arguments).data(), to_pointers(assignments).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return pid;
  return std::unexpected(
      Error{fmt::format("cannot run {}: {}", arguments.front(), std::strerror(error))});
}

// Skips writable directories, where an earlier command could have put its own `bwrap`.
Expected<Path> find_bubblewrap(const Variables& variables, const MountPlan& mounts) {
  const auto search_path = variables.contains("PATH") ? variables.at("PATH") : "/usr/bin";
  const auto is_writable = [&](const Path& path) {
    return std::ranges::any_of(mounts.writable_paths,
                               [&](const Path& root) { return is_within(path, root); });
  };
  for (const auto entry : search_path | std::views::split(':')) {
    std::error_code error;
    const Path directory = std::filesystem::canonical(std::string_view(entry), error);
    if (error || is_writable(directory)) continue;
    if (Path file = directory / "bwrap"; ::access(file.c_str(), X_OK) == 0) return file;
  }
  return std::unexpected(Error{"bwrap is not on PATH; install the bubblewrap package"});
}

std::vector<std::string> build_bubblewrap_arguments(const Path& bubblewrap, const MountPlan& mounts,
                                                    const std::vector<std::string>& command) {
  std::vector<std::string> arguments{
      bubblewrap, "--unshare-all",     "--unshare-user", "--cap-drop",
      "ALL",      "--die-with-parent", "--seccomp",      "4"};
  // With a terminal the command must stay in its foreground process group. Without one, a new
  // session keeps kill(0, …) from reaching the caller's other processes.
  if (OwnedDescriptor(::open("/dev/tty", O_RDONLY | O_CLOEXEC)).get_descriptor() < 0) {
    arguments.emplace_back("--new-session");
  }
  arguments.append_range(mounts.arguments);
  arguments.append_range(std::vector<std::string>{
      "--file", "5", std::string(ca_path), "--file", "6", std::string(ca_bundle_path), "--chdir",
      std::filesystem::current_path(), "--", std::filesystem::read_symlink("/proc/self/exe"),
      std::string(init_argument)});
  arguments.append_range(command);
  return arguments;
}

// Detects that a guarded path was created, replaced or removed.
class PathGuard {
 public:
  Expected<void> watch_paths(const std::vector<Path>& paths) {
    if (paths.empty()) return {};
    const int fd = inotify_.emplace(::inotify_init1(IN_CLOEXEC)).get_descriptor();
    for (const auto& path : paths) {
      const int watch =
          ::inotify_add_watch(fd, path.parent_path().c_str(), IN_CREATE | IN_DELETE | IN_MOVE);
      if (watch < 0) {
        return std::unexpected(Error{
            fmt::format("cannot watch {} with inotify: {}", path.string(), std::strerror(errno))});
      }
      watches_.emplace_back(watch, path.filename());
    }
    return {};
  }

  // Forks a process that kills the sandbox on such an event, and exits with the path's index plus
  // one, or with 0 when the sandbox ends. It has its own session, so job control cannot stop it.
  [[nodiscard]] pid_t start_process(int init_pidfd) const {
    const pid_t pid = watches_.empty() ? 0 : ::fork();
    if (pid != 0 || watches_.empty()) return pid;
    ::setsid();
    const int status = wait_for_event(init_pidfd);
    send_signal(init_pidfd, SIGKILL);
    ::_exit(status);
  }

 private:
  // Does not allocate, since it runs after fork().
  [[nodiscard]] int wait_for_event(int init_pidfd) const {
    const int fd = inotify_->get_descriptor();
    std::array descriptors{pollfd{fd, POLLIN}, pollfd{init_pidfd, POLLIN}};
    alignas(inotify_event) std::array<char, 4096> buffer{};
    while (descriptors[1].revents == 0) {
      if (::poll(descriptors.data(), descriptors.size(), -1) < 0 || descriptors[0].revents == 0)
        continue;
      const char* const end =
          buffer.data() + std::max<ssize_t>(0, ::read(fd, buffer.data(), buffer.size()));
      for (const char* next = buffer.data(); next < end;) {
        const auto& event = *reinterpret_cast<const inotify_event*>(next);
        next += sizeof event + event.len;
        const auto found = std::ranges::find_if(watches_, [&](const auto& watch) {
          return (event.mask & IN_Q_OVERFLOW) != 0 ||
                 (event.wd == watch.first && event.len > 0 &&
                  watch.second == static_cast<const char*>(event.name));
        });
        if (found != watches_.end())
          return std::min(static_cast<int>(found - watches_.begin()) + 1, 255);
      }
    }
    return 0;
  }

  std::optional<OwnedDescriptor> inotify_;
  std::vector<std::pair<int, std::string>> watches_;  // watch descriptor, file name
};

}  // namespace

int create_memory_file(std::string_view content) {
  const int fd = ::memfd_create("holdpoint", MFD_CLOEXEC);
  std::ignore = ::pwrite(fd, content.data(), content.size(), 0);
  return fd;
}

int run_init(char** command) {
  const auto listener = Socket::listen(resolve_host("127.0.0.1", relay_port).value().front());
  const InitDescriptors descriptors{listener ? listener->get_descriptor() : -1,
                                    open_pidfd(::getpid()), open_pidfd(1)};
  InitMessage message;
  cmsghdr* const control = CMSG_FIRSTHDR(&message.header);
  *control = {
      .cmsg_len = CMSG_LEN(sizeof descriptors), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(control), &descriptors, sizeof descriptors);
  // The parent responds once its guard is running.
  if (::sendmsg(channel_fd, &message.header, 0) != 1 || ::read(channel_fd, &message.byte, 1) != 1)
    return 1;

  ::closefrom(channel_fd);
  std::signal(SIGXFSZ, SIG_DFL);
  const sigset_t no_signals = make_signal_set({});
  ::sigprocmask(SIG_SETMASK, &no_signals, nullptr);
  ::execvp(command[0], command);
  const int error = errno;
  fmt::print(stderr, "holdpoint: cannot run {} in the sandbox: {}\n", command[0],
             std::strerror(error));
  return error == ENOENT ? 127 : 126;
}

Process::Process() {
  const sigset_t signals = get_awaited_signals();
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGCHLD, SIG_DFL);  // if it is inherited as ignored, exit statuses are discarded
}

Expected<int> Process::start_confined(const std::vector<std::string>& command,
                                      const Variables& variables, const MountPlan& mounts,
                                      int ca_fd, int ca_bundle_fd) {
  const auto bubblewrap = find_bubblewrap(variables, mounts);
  if (!bubblewrap) return std::unexpected(bubblewrap.error());
  PathGuard guard;
  guarded_paths_ = mounts.guarded_paths;
  if (const auto watched = guard.watch_paths(guarded_paths_); !watched)
    return std::unexpected(watched.error());

  std::array channel{-1, -1};
  ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel.data());
  const OwnedDescriptor parent_end(channel[0]), filter(create_memory_file(build_seccomp_filter()));
  // bubblewrap keeps the signals blocked. Otherwise Ctrl-C would end it, and kill the sandbox.
  const auto child = spawn_process(
      build_bubblewrap_arguments(*bubblewrap, mounts, command), variables,
      {channel[1], filter.get_descriptor(), ca_fd, ca_bundle_fd}, get_awaited_signals());
  ::close(channel[1]);
  if (!child) return std::unexpected(child.error());
  child_ = *child;

  InitMessage message;
  const bool is_received = ::recvmsg(channel[0], &message.header, MSG_CMSG_CLOEXEC) == 1;
  const cmsghdr* const control = is_received ? CMSG_FIRSTHDR(&message.header) : nullptr;
  InitDescriptors descriptors{};
  if (control == nullptr || control->cmsg_len != CMSG_LEN(sizeof descriptors)) {
    return std::unexpected(Error{
        "bubblewrap failed. If it could not create a namespace, a container or AppArmor is denying "
        "unprivileged user namespaces."});
  }
  std::memcpy(&descriptors, CMSG_DATA(control), sizeof descriptors);
  command_pidfd_ = descriptors.command_pidfd;
  init_pidfd_ = descriptors.init_pidfd;
  guard_ = guard.start_process(init_pidfd_);
  if (guard_ < 0)
    return std::unexpected(Error{fmt::format("cannot fork: {}", std::strerror(errno))});
  ::send(channel[0], &message.byte, 1, MSG_NOSIGNAL);
  return descriptors.listener;
}

Expected<void> Process::start_unconfined(const std::vector<std::string>& command,
                                         const Variables& variables) {
  return spawn_process(command, variables, {}, make_signal_set({})).transform([&](pid_t child) {
    child_ = child;
    command_pidfd_ = open_pidfd(child);
  });
}

Expected<int> Process::wait_for_exit() {
  const sigset_t signals = get_awaited_signals();
  int status = 0;
  while (::waitpid(child_, &status, WNOHANG) == 0) {
    siginfo_t info{};
    const int signal = ::sigwaitinfo(&signals, &info);
    // The terminal signals the whole process group itself, except that a hangup reaches only the
    // session leader.
    if (signal > 0 && signal != SIGCHLD && (info.si_code != SI_KERNEL || signal == SIGHUP)) {
      send_signal(command_pidfd_, signal);
    }
  }
  if (init_pidfd_ >= 0) send_signal(init_pidfd_, SIGKILL);
  if (int guard_status = 0;
      guard_ > 0 && ::waitpid(guard_, &guard_status, 0) > 0 && WEXITSTATUS(guard_status) > 0) {
    return std::unexpected(Error{fmt::format(
        "killed the command, because {} was created, replaced or removed and so was no longer "
        "protected. Check that file. To avoid this, keep the gateway's files outside the writable "
        "directories.",
        guarded_paths_.at(static_cast<std::size_t>(WEXITSTATUS(guard_status) - 1)).string())});
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace holdpoint::sandbox
