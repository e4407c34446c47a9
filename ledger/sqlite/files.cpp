#include "ledger/sqlite/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <thread>

#include "ledger/store.hpp"
#include "policy/base/ascii.hpp"

namespace holdpoint::ledger::sqlite {
namespace {

[[noreturn]] void throw_errno(const std::filesystem::path& file) {
  throw StoreFailure(file.string() + ": " + std::generic_category().message(errno));
}

// Resolves symbolic links, so that every path to a database gives the same auxiliary files.
std::string append_suffix(const std::filesystem::path& file, const char* suffix) {
  std::error_code error;
  const auto resolved = std::filesystem::canonical(file, error);
  return (error ? file : resolved).string() + suffix;
}

}  // namespace

void require_file(const std::filesystem::path& file) {
  std::error_code error;
  if (exists(file, error) || error) return;
  throw StoreFailure("there is no ledger at " + file.string() + ": `holdpoint serve` creates one");
}

OpenFile open_private_file(const std::filesystem::path& file, int flags) {
  const int descriptor = ::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | flags, 0600);
  std::FILE* const stream = descriptor < 0 ? nullptr : ::fdopen(descriptor, "r+");
  if (stream == nullptr) throw_errno(file);
  return {stream, [](std::FILE* owned) { std::fclose(owned); }};
}

OpenFile lock_for_writing(const std::filesystem::path& file) {
  std::error_code error;
  // Closing a descriptor releases this process's SQLite locks, so an existing file is not opened.
  if (!std::filesystem::is_regular_file(file, error)) open_private_file(file);
  auto lock = open_private_file(append_suffix(file, ".lock"));
  // A process that was just killed holds the lock until the kernel has closed its files.
  for (int attempt = 0; ::flock(::fileno(lock.get()), LOCK_EX | LOCK_NB) != 0; ++attempt) {
    if (attempt == 20) {
      throw StoreFailure(file.string() +
                         " is in use by another holdpoint process: stop that one, or use "
                         "PostgreSQL to run several");
    }
    std::this_thread::sleep_for(Duration(50));
  }
  return lock;
}

std::string get_file_identity(const std::filesystem::path& file) {
  struct statx status{};
  if (::statx(AT_FDCWD, file.c_str(), 0, STATX_INO | STATX_BTIME, &status) != 0) throw_errno(file);
  // The creation time is preferred: inode numbers are reused, and some mounts renumber them.
  if ((status.stx_mask & STATX_BTIME) == 0) return std::to_string(status.stx_ino);
  return fmt::format("{}.{:09}", std::int64_t{status.stx_btime.tv_sec},
                     std::uint32_t{status.stx_btime.tv_nsec});
}

CommitMarker::CommitMarker(const std::filesystem::path& database_file)
    : path_prefix_(append_suffix(database_file, ".commit-")) {
  std::error_code error;
  const auto directory = std::filesystem::path(path_prefix_).parent_path();
  for (const auto& entry : std::filesystem::directory_iterator(directory, error)) {
    const std::string_view path = entry.path().native();
    if (!path.starts_with(path_prefix_)) continue;
    std::vector<std::int64_t> numbers;
    ascii::for_each_item(path.substr(path_prefix_.size()), '-', [&](std::string_view number) {
      numbers.push_back(ascii::parse_integer<std::int64_t>(number).value_or(0));
    });
    numbers.resize(3);
    const Position position{numbers[0], numbers[1], numbers[2]};
    if (build_path(position) == path) positions_.push_back(position);
  }
}

std::string CommitMarker::build_path(const Position& position) const {
  return fmt::format("{}{}-{}-{}", path_prefix_, position.restore_time_ms, position.chain,
                     position.batch_sequence);
}

void CommitMarker::remove_files() {
  for (const auto& position : std::exchange(positions_, {})) ::unlink(build_path(position).c_str());
}

void CommitMarker::advance_to(const Position& position) {
  const auto path = build_path(position);
  if (positions_.size() != 1 || ::rename(build_path(positions_[0]).c_str(), path.c_str()) != 0) {
    remove_files();
    if (const int descriptor = ::creat(path.c_str(), 0600); descriptor >= 0) ::close(descriptor);
  }
  positions_ = {position};
}

}  // namespace holdpoint::ledger::sqlite
