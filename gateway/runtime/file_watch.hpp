#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "policy/base/error.hpp"

struct inotify_event;

namespace holdpoint::runtime {

// Detects changed files by polling stat(), which follows a swapped symbolic link and works on any
// file system. It also detects incomplete writes: a prefix of a policy can be a valid policy with
// no gates. Not thread-safe.
class FileWatch {
 public:
  using Paths = std::vector<std::filesystem::path>;

  FileWatch();
  ~FileWatch();
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;

  // Call every 100 ms. True if a changed file has stopped changing.
  bool poll_for_change();

  // Records the current state of all files as loaded. `is_forced` is true for SIGHUP.
  void begin_load(bool is_forced);
  // Watches `files`, which need not exist. Fails if one is being written, or has changed since
  // begin_load(); poll_for_change() then reports the end of that write.
  [[nodiscard]] Expected<void> check_files(const Paths& files);
  // False if `file` was replaced by a rename or a symbolic link, or if the load is forced.
  [[nodiscard]] bool was_written_in_place(const std::filesystem::path& file) const;
  // After a successful load: stops watching all other files.
  void finish_load(const Paths& files);

 private:
  struct Entry {
    std::string loaded_state, polled_state;
    std::filesystem::path resolved_path;
    int stable_poll_count = 0;
    int file_watch = -1, directory_watch = -1;  // inotify watch descriptors
    bool has_unclosed_write = false, was_renamed = false, is_deferred = false;
  };

  void read_events();
  static void apply_event(const inotify_event& event, Entry& entry);
  void update_watches(const std::filesystem::path& file, Entry& entry) const;

  int inotify_fd_;
  std::map<std::filesystem::path, Entry> entries_;
  bool is_forced_ = false;
};

}  // namespace holdpoint::runtime
