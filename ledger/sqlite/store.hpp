#pragma once

#include <filesystem>
#include <memory>

#include "ledger/migration.hpp"
#include "ledger/store.hpp"

// Both functions throw StoreFailure.
namespace holdpoint::ledger::sqlite {

// One process may write to `file` while any number inspect it. ":memory:" is a new in-memory
// database.
std::unique_ptr<Store> open_store(const std::filesystem::path& file, AccessMode access_mode,
                                  const CreateRowConverter& create_converter = {});

// Writes a consistent copy, even while a gateway is writing. Fails if `backup_path` exists.
void create_backup(const std::filesystem::path& file, const std::filesystem::path& backup_path);

}  // namespace holdpoint::ledger::sqlite
