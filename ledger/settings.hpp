#pragma once

#include <filesystem>
#include <string>

namespace holdpoint::ledger {

// The location and key of a ledger, with environment variables already resolved.
struct Settings {
  std::filesystem::path path;  // the SQLite file; unused with `postgres_url`
  std::string postgres_url;
  // 64 hex digits. If empty, SQLite stores a generated key in `path` + ".key", with mode 0600.
  std::string key;
};

}  // namespace holdpoint::ledger
