#include "gateway/runtime/file_watch.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <optional>

namespace holdpoint::runtime {
namespace {

constexpr int min_stable_polls = 4;
// A change this old is reported even while another file keeps changing.
constexpr int max_stable_polls = 10;

std::string read_file_state(const std::filesystem::path& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return fmt::format("{} {} {}.{}", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

// Network file systems refuse leases with EAGAIN even when there is no writer.
bool is_on_network_file_system(int fd) {
  struct statfs status{};
  ::fstatfs(fd, &status);
  const auto type = static_cast<unsigned>(status.f_type);
  return type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC;
}

// The kernel refuses a read lease on a file that any process has open for writing. Only the file's
// owner may request one, so the result is nullopt for other users.
std::optional<bool> probe_for_writer(const std::filesystem::path& file) {
  if (read_file_state(file).empty()) return false;
  const int fd = ::open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return false;
  ::fcntl(fd, F_SETSIG, SIGURG);  // the default lease-break signal, SIGIO, terminates the process
  std::optional<bool> has_writer;
  if (::fcntl(fd, F_SETLEASE, F_RDLCK) == 0) {
    has_writer = false;
  } else if (errno == EAGAIN && !is_on_network_file_system(fd)) {
    has_writer = true;
  }
  ::close(fd);
  return has_writer;
}

}  // namespace

FileWatch::FileWatch() : inotify_fd_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}
FileWatch::~FileWatch() { ::close(inotify_fd_); }

// The directory watch omits IN_MODIFY, which each ledger and call log write would trigger.
void FileWatch::update_watches(const std::filesystem::path& file, Entry& entry) const {
  std::error_code error;
  const auto resolved = std::filesystem::canonical(file, error);
  if (error) return;
  if (resolved != entry.resolved_path) {
    entry.was_renamed = !entry.resolved_path.empty();
    entry.has_unclosed_write = false;
    entry.resolved_path = resolved;
  }
  entry.file_watch = ::inotify_add_watch(inotify_fd_, resolved.c_str(), IN_MODIFY | IN_CLOSE_WRITE);
  entry.directory_watch = ::inotify_add_watch(inotify_fd_, resolved.parent_path().c_str(),
                                              IN_CREATE | IN_CLOSE_WRITE | IN_MOVED_TO);
}

void FileWatch::apply_event(const inotify_event& event, Entry& entry) {
  const bool names_file = event.wd == entry.directory_watch && event.len > 0 &&
                          entry.resolved_path.filename() == static_cast<const char*>(event.name);
  if (!names_file && event.wd != entry.file_watch) return;
  if ((event.mask & (IN_MODIFY | IN_CREATE)) != 0) {
    entry.has_unclosed_write = true;
    entry.was_renamed = false;
  }
  if ((event.mask & (IN_CLOSE_WRITE | IN_MOVED_TO)) != 0) entry.has_unclosed_write = false;
  if ((event.mask & IN_MOVED_TO) != 0) {
    entry.was_renamed = true;
    entry.file_watch = -1;
  }
}

void FileWatch::read_events() {
  alignas(inotify_event) std::array<char, 4096> buffer{};
  for (ssize_t size = 0; (size = ::read(inotify_fd_, buffer.data(), buffer.size())) > 0;) {
    for (const char* next = buffer.data(); next < buffer.data() + size;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(next);
      for (auto& [file, entry] : entries_) apply_event(event, entry);
      next += sizeof event + event.len;
    }
  }
}

bool FileWatch::poll_for_change() {
  read_events();
  int min_count = max_stable_polls, max_changed_count = 0;
  for (auto& [file, entry] : entries_) {
    if (auto state = read_file_state(file); state != entry.polled_state) {
      entry.polled_state = std::move(state);
      entry.stable_poll_count = 0;
      update_watches(file, entry);
    } else if (entry.stable_poll_count < max_stable_polls) {
      ++entry.stable_poll_count;
    }
    const bool is_changed = entry.is_deferred
                                ? !probe_for_writer(file).value_or(entry.has_unclosed_write)
                                : entry.polled_state != entry.loaded_state;
    min_count = std::min(min_count, entry.stable_poll_count);
    if (is_changed) max_changed_count = std::max(max_changed_count, entry.stable_poll_count);
  }
  return max_changed_count >= (min_count >= min_stable_polls ? min_stable_polls : max_stable_polls);
}

void FileWatch::begin_load(bool is_forced) {
  is_forced_ = is_forced;
  read_events();
  for (auto& [file, entry] : entries_) {
    entry.loaded_state = read_file_state(file);
    entry.is_deferred = false;
    if (entry.loaded_state != entry.polled_state) entry.stable_poll_count = 0;
    update_watches(file, entry);
  }
}

Expected<void> FileWatch::check_files(const Paths& files) {
  read_events();
  Expected<void> result;
  for (const auto& file : files) {
    const auto state = read_file_state(file);
    const auto [position, is_new] = entries_.try_emplace(file);
    Entry& entry = position->second;
    if (is_new) {
      entry = {.loaded_state = state, .polled_state = state, .stable_poll_count = max_stable_polls};
      update_watches(file, entry);
    }
    const bool has_writer = probe_for_writer(file).value_or(entry.has_unclosed_write);
    const bool is_stable =
        state == entry.loaded_state && (is_forced_ || entry.stable_poll_count >= min_stable_polls);
    if (!has_writer && is_stable) continue;
    entry.is_deferred = true;
    result = std::unexpected(Error{fmt::format(
        "{} is {}", file.string(), has_writer ? "open for writing" : "still changing")});
  }
  return result;
}

bool FileWatch::was_written_in_place(const std::filesystem::path& file) const {
  return !is_forced_ && !entries_.at(file).was_renamed;
}

void FileWatch::finish_load(const Paths& files) {
  std::erase_if(entries_,
                [&](const auto& watched) { return !std::ranges::contains(files, watched.first); });
  for (auto& [file, entry] : entries_) entry.was_renamed = false;
}

}  // namespace holdpoint::runtime
