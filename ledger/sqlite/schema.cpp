#include "ledger/sqlite/schema.hpp"

#include <fmt/format.h>

namespace holdpoint::ledger::sqlite {
namespace {

constexpr std::int64_t application_id = 0x486F6C64;  // "Hold"

// A format 1 ledger already has these.
constexpr const char* create_audit_tables_sql = R"sql(
CREATE TABLE ledger_keyring (
  singleton INTEGER PRIMARY KEY CHECK (singleton = 1), ciphertext BLOB NOT NULL);
CREATE TABLE ledger_chains (
  number INTEGER PRIMARY KEY, batch_sequence INTEGER NOT NULL, ciphertext BLOB NOT NULL);
CREATE TABLE ledger_events (
  subject TEXT NOT NULL, version INTEGER NOT NULL, chain INTEGER NOT NULL,
  position INTEGER NOT NULL, type TEXT NOT NULL, at INTEGER NOT NULL, ciphertext BLOB NOT NULL);
CREATE INDEX ledger_events_subject ON ledger_events (subject, version);
)sql";

// Tables with large rows use an implicit rowid, so that a commit appends to their last pages.
// `request` is the last column, so that reading the others never follows its overflow pages.
constexpr const char* create_row_tables_sql = R"sql(
CREATE TABLE ledger_storage (storage_id TEXT NOT NULL, restore_time INTEGER NOT NULL);
CREATE TABLE ledger_calls (
  row_key INTEGER NOT NULL UNIQUE, id TEXT NOT NULL, header BLOB NOT NULL, view BLOB NOT NULL,
  request BLOB NOT NULL);
CREATE TABLE ledger_transitions (
  row_key INTEGER NOT NULL, version INTEGER NOT NULL, chain INTEGER NOT NULL,
  position INTEGER NOT NULL, at INTEGER NOT NULL, type TEXT NOT NULL, event BLOB NOT NULL,
  state BLOB NOT NULL, UNIQUE (row_key, version));
CREATE TABLE ledger_blobs (
  row_key INTEGER NOT NULL, slot INTEGER NOT NULL, ciphertext BLOB NOT NULL,
  UNIQUE (row_key, slot));
CREATE TABLE ledger_mutable_rows (
  row_key INTEGER PRIMARY KEY, id TEXT NOT NULL, version INTEGER NOT NULL, state BLOB NOT NULL);
CREATE TABLE ledger_unique_keys (hash BLOB PRIMARY KEY, row_key INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE ledger_index_entries (
  index_hash INTEGER, rank INTEGER, row_key INTEGER, PRIMARY KEY (index_hash, rank, row_key))
  WITHOUT ROWID;
CREATE TABLE ledger_counters (counter_hash INTEGER PRIMARY KEY, count INTEGER NOT NULL);
)sql";

void migrate_rows(Database& database, const RowConverter& convert_row) {
  database.execute_script(
      "CREATE TABLE ledger_migrated_rows (id TEXT UNIQUE, row_key INTEGER, is_append_only INTEGER,"
      " version INTEGER, header BLOB, state BLOB, due_index_hash INTEGER, due INTEGER)");
  std::string last_id;
  for (bool has_rows = true; has_rows;) {
    has_rows = false;
    const std::string after_id = last_id;
    for (auto rows = database.query_rows(select_format_1_rows_sql, after_id); rows.fetch_row();) {
      const auto row = convert_row({rows.get_bytes(0), rows.get_integer(1), rows.get_integer(2),
                                    rows.get_nullable_integer(3).transform(to_time),
                                    rows.get_bytes(4), rows.get_integer(5) != 0});
      database.execute_statement("INSERT INTO ledger_migrated_rows VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                                 row.id, row.row_key, std::int64_t{row.is_append_only}, row.version,
                                 Bytes{row.header}, Bytes{row.state}, row.due_index_hash, row.due);
      last_id = row.id;
      has_rows = true;
    }
  }
  database.execute_script(finish_migration_sql);
}

}  // namespace

std::int64_t read_format(Database& database, const std::filesystem::path& file) {
  if (database.query_integer("PRAGMA application_id") != application_id &&
      database.query_integer("SELECT count(*) FROM sqlite_schema") > 0) {
    throw StoreFailure(file.string() + " is another program's database, not a ledger");
  }
  return database.query_integer("PRAGMA user_version");
}

void configure_writer(Database& database) {
  // Below synchronous = FULL, a power failure can undo a claim, and the call would be sent again.
  database.execute_script(R"sql(
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;
PRAGMA cache_size = -16384;
PRAGMA wal_autocheckpoint = 4096;
PRAGMA journal_size_limit = 33554432;
)sql");
}

void upgrade_schema(Database& database, std::int64_t stored_format, const std::string& storage_id,
                    const std::function<RowConverter()>& create_converter) {
  if (stored_format == current_format) return;
  database.run_transaction(begin_write, [&] {
    database.execute_script(stored_format == 0 ? create_audit_tables_sql : begin_migration_sql);
    database.execute_script(create_row_tables_sql);
    if (stored_format != 0) migrate_rows(database, create_converter());
    database.execute_statement("INSERT INTO ledger_storage VALUES (?, 0)", storage_id);
    database.execute_script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                                        application_id, current_format));
    return true;
  });
}

}  // namespace holdpoint::ledger::sqlite
