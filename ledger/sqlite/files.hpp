#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

// The files of a SQLite ledger. Failures throw StoreFailure.
namespace holdpoint::ledger::sqlite {

using OpenFile = std::shared_ptr<std::FILE>;

void require_file(const std::filesystem::path& file);

// Opens `file` with additional open(2) `flags`, creating it with mode 0600 if necessary.
OpenFile open_private_file(const std::filesystem::path& file, int flags = 0);

// Creates the database file if necessary, and excludes other writers while the result exists.
// A second writer would miss this one's changes, and SQLite before 3.51.3 can lose a commit that
// races with another connection's checkpoint.
OpenFile lock_for_writing(const std::filesystem::path& file);

// Returns a value that differs for every copy of `file`, and survives a rename or a reboot.
std::string get_file_identity(const std::filesystem::path& file);

// An empty file beside the database whose name identifies the latest commit. A backup that
// overwrites the database in place keeps the file's identity, but does not contain that commit.
// The position is in the name, since restoring the whole directory would overwrite the content.
class CommitMarker {
 public:
  struct Position {
    std::int64_t restore_time_ms = 0, chain = 0, batch_sequence = 0;
  };

  // Finds the existing markers of `database_file`.
  explicit CommitMarker(const std::filesystem::path& database_file);

  [[nodiscard]] const std::vector<Position>& get_positions() const { return positions_; }
  void remove_files();
  // Must be called after the commit is durable. Errors are ignored: an outdated or missing marker
  // is never mistaken for a restore.
  void advance_to(const Position& position);

 private:
  [[nodiscard]] std::string build_path(const Position& position) const;

  std::string path_prefix_;
  std::vector<Position> positions_;
};

}  // namespace holdpoint::ledger::sqlite
