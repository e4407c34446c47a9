#pragma once

#include <filesystem>
#include <string_view>

#include "ledger/settings.hpp"
#include "policy/base/error.hpp"

// Blocking operations on a whole ledger.
namespace holdpoint::ledger {

// Re-encrypts every value in one transaction, so that the old key decrypts nothing. `new_key` is
// 64 hex digits, or empty to replace the generated key file. A running gateway can no longer
// commit afterwards on PostgreSQL, and makes this function fail on SQLite.
Expected<void> rotate_key(const Settings& settings, std::string_view new_key);

// Copies a SQLite ledger, which may be in use, to a new file. The key is not copied.
Expected<void> create_backup(const Settings& settings, const std::filesystem::path& backup_path);

}  // namespace holdpoint::ledger
