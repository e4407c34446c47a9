#pragma once

#include "ledger/migration.hpp"
#include "ledger/sqlite/database.hpp"

namespace holdpoint::ledger::sqlite {

// Returns 0 for an empty database. Throws StoreFailure if `file` is not a ledger.
std::int64_t read_format(Database& database, const std::filesystem::path& file);

void configure_writer(Database& database);

// Creates the tables if `stored_format` is 0, and migrates them if it is 1, in one transaction.
void upgrade_schema(Database& database, std::int64_t stored_format, const std::string& storage_id,
                    const std::function<RowConverter()>& create_converter);

}  // namespace holdpoint::ledger::sqlite
