#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "ledger/store.hpp"

// The migration from format 1, which a store runs in one transaction:
//   1. It executes begin_migration_sql, and creates the new tables and ledger_migrated_rows.
//   2. It passes each row of ledger_rows through a RowConverter into ledger_migrated_rows.
//   3. It executes finish_migration_sql.
// Audit events, chain heads and blobs keep their ciphertext, so links and saved heads stay valid.
// Every statement of a format 1 gateway fails afterwards, since its tables or columns are gone.
namespace holdpoint::ledger {

struct Format1Row {
  std::string id;
  std::int64_t kind = 0, version = 0;
  std::optional<Time> due;
  std::string ciphertext;
  bool is_outdated = false;  // an audit event has a later version
};

// The columns of ledger_migrated_rows.
struct MigratedRow {
  std::string id;
  RowKey row_key = 0;
  bool is_append_only = false;
  std::int64_t version = 0;
  std::string header, state;
  std::int64_t due_index_hash = 0;
  std::optional<Time> due;
};

using RowConverter = std::function<MigratedRow(Format1Row)>;
// Called between steps 1 and 2. Throws StoreFailure if the keyring cannot be decrypted.
using CreateRowConverter = std::function<RowConverter(Store&)>;

// Every commit updates ledger_chains first, so altering it first waits for the commits in
// progress and blocks later ones.
inline constexpr const char* begin_migration_sql = R"sql(
ALTER TABLE ledger_chains RENAME turn TO batch_sequence;
ALTER TABLE ledger_chains RENAME sealed TO ciphertext;
ALTER TABLE ledger_keyring RENAME one TO singleton;
ALTER TABLE ledger_keyring RENAME sealed TO ciphertext;
ALTER TABLE ledger_blobs RENAME TO ledger_old_blobs;
ALTER TABLE ledger_events RENAME sealed TO ciphertext;
)sql";

// Selects the fields of Format1Row, for one page of ids after `$1`.
inline constexpr std::string_view select_format_1_rows_sql = R"sql(
SELECT id, kind, version, due, sealed,
  (SELECT e.version FROM ledger_events e WHERE e.subject = r.id AND e.version > r.version LIMIT 1)
FROM ledger_rows r WHERE id > $1 ORDER BY id LIMIT 500)sql";

inline constexpr const char* finish_migration_sql = R"sql(
INSERT INTO ledger_calls SELECT row_key, id, header,
  coalesce((SELECT sealed FROM ledger_old_blobs b WHERE b.id = m.id AND slot = 1), ''),
  coalesce((SELECT sealed FROM ledger_old_blobs b WHERE b.id = m.id AND slot = 0), '')
  FROM ledger_migrated_rows m WHERE is_append_only = 1;
INSERT INTO ledger_transitions SELECT row_key, version, 0, 0, 0, '', '', state
  FROM ledger_migrated_rows WHERE is_append_only = 1;
INSERT INTO ledger_mutable_rows SELECT row_key, id, version, state
  FROM ledger_migrated_rows WHERE is_append_only = 0;
INSERT INTO ledger_blobs SELECT row_key, slot, sealed
  FROM ledger_old_blobs JOIN ledger_migrated_rows USING (id) WHERE slot > 1;
INSERT INTO ledger_unique_keys SELECT key, row_key
  FROM ledger_keys JOIN ledger_migrated_rows USING (id);
INSERT INTO ledger_index_entries SELECT list, rank, row_key
  FROM ledger_listings JOIN ledger_migrated_rows USING (id);
INSERT INTO ledger_index_entries SELECT due_index_hash, due, row_key
  FROM ledger_migrated_rows WHERE due IS NOT NULL;
INSERT INTO ledger_counters SELECT * FROM ledger_tallies;
DROP TABLE ledger_migrated_rows;
DROP TABLE ledger_keys;
DROP TABLE ledger_rows;
DROP TABLE ledger_old_blobs;
DROP TABLE ledger_listings;
DROP TABLE ledger_tallies;
)sql";

}  // namespace holdpoint::ledger
