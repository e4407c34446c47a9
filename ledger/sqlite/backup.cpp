#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "ledger/sqlite/files.hpp"
#include "ledger/sqlite/schema.hpp"
#include "ledger/sqlite/store.hpp"

namespace holdpoint::ledger::sqlite {

void create_backup(const std::filesystem::path& file, const std::filesystem::path& backup_path) {
  require_file(file);
  Database database(file, true);
  // A ledger of an older format can be backed up before it is migrated.
  if (const auto format = read_format(database, file); format != 1) {
    check_format(format, AccessMode::inspect);
  }
  std::error_code error;
  if (exists(backup_path, error)) {
    throw StoreFailure(backup_path.string() + " exists already: name a new file");
  }
  // Written under a temporary name, so that an incomplete copy is never mistaken for a backup.
  const auto partial_path = absolute(backup_path).string() + ".partial";
  try {
    const auto partial_file = open_private_file(partial_path, O_TRUNC);
    database.execute_statement("VACUUM INTO ?", partial_path);
    if (::fsync(::fileno(partial_file.get())) != 0) error.assign(errno, std::generic_category());
    if (!error) std::filesystem::rename(partial_path, backup_path, error);
    if (error) throw StoreFailure(error.message());
  } catch (const StoreFailure& failure) {
    std::filesystem::remove(partial_path, error);
    throw StoreFailure(fmt::format("cannot write {}: {}", backup_path.string(), failure.what()));
  }
}

}  // namespace holdpoint::ledger::sqlite
