#include "ledger/postgres/schema.hpp"

#include <fmt/format.h>

namespace holdpoint::ledger::postgres {
namespace {

// A format 1 ledger already has these. Ciphertext does not compress, hence STORAGE EXTERNAL.
constexpr const char* create_audit_tables_sql = R"sql(
CREATE TABLE ledger_format (version bigint NOT NULL);
INSERT INTO ledger_format VALUES (0);
CREATE TABLE ledger_keyring (
  singleton bigint PRIMARY KEY CHECK (singleton = 1), ciphertext bytea NOT NULL);
CREATE TABLE ledger_chains (
  number bigint PRIMARY KEY, batch_sequence bigint NOT NULL, ciphertext bytea NOT NULL);
CREATE TABLE ledger_events (
  subject text COLLATE "C" NOT NULL, version bigint NOT NULL, chain bigint NOT NULL,
  position bigint NOT NULL, type text NOT NULL, at bigint NOT NULL, ciphertext bytea NOT NULL);
CREATE INDEX ledger_events_subject ON ledger_events (subject, version);
ALTER TABLE ledger_events ALTER ciphertext SET STORAGE EXTERNAL;
)sql";

// A counter is sharded by chain, so that replicas rarely wait for each other's updates.
//
// ledger_storage_id() changes with a restore into another cluster or database, a new timeline, or
// a reload of the tables (xmin). Until the first checkpoint after a promotion, only
// pg_control_recovery() has the new timeline.
constexpr const char* create_row_tables_sql = R"sql(
CREATE TABLE ledger_storage (storage_id text NOT NULL, restore_time bigint NOT NULL);
CREATE TABLE ledger_calls (
  row_key bigint PRIMARY KEY, id text NOT NULL, header bytea NOT NULL, view bytea NOT NULL,
  request bytea NOT NULL) WITH (toast_tuple_target = 8160);
CREATE TABLE ledger_transitions (
  row_key bigint, version bigint, chain bigint NOT NULL, position bigint NOT NULL,
  at bigint NOT NULL, type text NOT NULL, event bytea NOT NULL, state bytea NOT NULL,
  PRIMARY KEY (row_key, version));
CREATE TABLE ledger_blobs (
  row_key bigint, slot bigint, ciphertext bytea NOT NULL, PRIMARY KEY (row_key, slot));
CREATE TABLE ledger_mutable_rows (
  row_key bigint PRIMARY KEY, id text NOT NULL, version bigint NOT NULL, state bytea NOT NULL);
CREATE TABLE ledger_unique_keys (hash bytea PRIMARY KEY, row_key bigint NOT NULL);
CREATE TABLE ledger_index_entries (
  index_hash bigint NOT NULL, rank bigint NOT NULL, row_key bigint NOT NULL);
CREATE INDEX ledger_index_entries_order ON ledger_index_entries (index_hash, rank, row_key);
CREATE TABLE ledger_counters (
  counter_hash bigint, shard bigint, count bigint NOT NULL, PRIMARY KEY (counter_hash, shard));
ALTER TABLE ledger_calls ALTER header SET STORAGE EXTERNAL, ALTER view SET STORAGE EXTERNAL,
  ALTER request SET STORAGE EXTERNAL;
ALTER TABLE ledger_transitions ALTER event SET STORAGE EXTERNAL, ALTER state SET STORAGE EXTERNAL;
ALTER TABLE ledger_blobs ALTER ciphertext SET STORAGE EXTERNAL;
ALTER TABLE ledger_mutable_rows ALTER state SET STORAGE EXTERNAL;

CREATE FUNCTION ledger_storage_id() RETURNS text LANGUAGE sql AS $$
SELECT concat_ws('/', system_identifier, greatest(timeline_id, min_recovery_end_timeline),
  (SELECT oid FROM pg_database WHERE datname = current_database()),
  (SELECT xmin FROM ledger_format))
FROM pg_control_system(), pg_control_checkpoint(), pg_control_recovery()
$$;
)sql";

// Commits a batch in one round trip. It returns no rows on success, one NULL if the chain is lost,
// and otherwise the keys of the rows that conflict. Conflicts are rare, so it uses plain inserts
// and looks for the cause only after a rollback.
constexpr const char* create_commit_function_sql = R"sql(
CREATE FUNCTION ledger_commit(
  chain_number bigint, chain_sequence bigint, chain_head bytea,
  transition_keys bigint[], transition_versions bigint[], transition_positions bigint[],
  transition_times bigint[], transition_types text[], transition_events bytea[],
  transition_states bytea[],
  call_keys bigint[], call_ids text[], call_headers bytea[], call_views bytea[],
  call_requests bytea[],
  updated_call_keys bigint[], updated_headers bytea[], updated_views bytea[],
  updated_requests bytea[], removed_call_keys bigint[],
  updated_keys bigint[], updated_versions bigint[], updated_states bytea[],
  removed_keys bigint[], removed_versions bigint[],
  inserted_keys bigint[], inserted_ids text[], inserted_states bytea[],
  released_hashes bytea[], released_owners bigint[], new_hashes bytea[], new_owners bigint[],
  transferred_hashes bytea[], transferred_owners bigint[], previous_owners bigint[],
  erased_blob_keys bigint[], erased_blob_slots bigint[],
  blob_keys bigint[], blob_slots bigint[], blob_ciphertexts bytea[],
  removed_entry_indexes bigint[], removed_entry_ranks bigint[], removed_entry_keys bigint[],
  entry_indexes bigint[], entry_ranks bigint[], entry_keys bigint[],
  counter_hashes bigint[], counter_amounts bigint[],
  event_subjects text[], event_versions bigint[], event_positions bigint[], event_types text[],
  event_times bigint[], event_ciphertexts bytea[])
RETURNS SETOF bigint LANGUAGE plpgsql AS $$
DECLARE
  changed_count bigint;
BEGIN
  UPDATE ledger_chains SET batch_sequence = chain_sequence, ciphertext = chain_head
    WHERE number = chain_number AND batch_sequence = chain_sequence - 1;
  IF NOT FOUND THEN RETURN NEXT NULL; RETURN; END IF;

  IF cardinality(transition_keys) > 0 THEN
    INSERT INTO ledger_transitions SELECT unnest(transition_keys), unnest(transition_versions),
      chain_number, unnest(transition_positions), unnest(transition_times),
      unnest(transition_types), unnest(transition_events), unnest(transition_states);
  END IF;
  IF cardinality(call_keys) > 0 THEN
    INSERT INTO ledger_calls SELECT k, id, header, coalesce(view, ''), coalesce(request, '')
      FROM (SELECT unnest(call_keys), unnest(call_ids), unnest(call_headers), unnest(call_views),
                   unnest(call_requests)) u(k, id, header, view, request);
  END IF;
  IF cardinality(updated_keys) > 0 THEN
    UPDATE ledger_mutable_rows r SET version = u.version, state = u.state
      FROM unnest(updated_keys, updated_versions, updated_states) u(k, version, state)
      WHERE r.row_key = u.k AND r.version = u.version - 1;
    GET DIAGNOSTICS changed_count = ROW_COUNT;
    IF changed_count < cardinality(updated_keys) THEN RAISE unique_violation; END IF;
  END IF;
  IF cardinality(removed_keys) > 0 THEN
    DELETE FROM ledger_mutable_rows r USING unnest(removed_keys, removed_versions) u(k, version)
      WHERE r.row_key = u.k AND r.version = u.version - 1;
    GET DIAGNOSTICS changed_count = ROW_COUNT;
    IF changed_count < cardinality(removed_keys) THEN RAISE unique_violation; END IF;
  END IF;
  IF cardinality(inserted_keys) > 0 THEN
    INSERT INTO ledger_mutable_rows
      SELECT unnest(inserted_keys), unnest(inserted_ids), 1, unnest(inserted_states);
  END IF;
  IF cardinality(released_hashes) > 0 THEN
    DELETE FROM ledger_unique_keys r USING unnest(released_hashes, released_owners) u(hash, k)
      WHERE r.hash = u.hash AND r.row_key = u.k;
  END IF;
  IF cardinality(new_hashes) > 0 THEN
    INSERT INTO ledger_unique_keys SELECT unnest(new_hashes), unnest(new_owners);
  END IF;
  IF cardinality(transferred_hashes) > 0 THEN
    INSERT INTO ledger_unique_keys AS r
      SELECT unnest(transferred_hashes), unnest(transferred_owners)
      ON CONFLICT (hash) DO UPDATE SET row_key = excluded.row_key
        WHERE r.row_key = previous_owners[array_position(transferred_hashes, r.hash)];
    GET DIAGNOSTICS changed_count = ROW_COUNT;
    IF changed_count < cardinality(transferred_hashes) THEN RAISE unique_violation; END IF;
  END IF;

  IF cardinality(updated_call_keys) > 0 THEN
    UPDATE ledger_calls r SET header = coalesce(u.header, r.header),
        view = coalesce(u.view, r.view), request = coalesce(u.request, r.request)
      FROM unnest(updated_call_keys, updated_headers, updated_views, updated_requests)
        u(k, header, view, request)
      WHERE r.row_key = u.k;
  END IF;
  IF cardinality(removed_call_keys) > 0 THEN
    DELETE FROM ledger_calls WHERE row_key = ANY (removed_call_keys);
    DELETE FROM ledger_blobs WHERE row_key = ANY (removed_call_keys);
    UPDATE ledger_transitions SET state = '' WHERE row_key = ANY (removed_call_keys);
  END IF;
  IF cardinality(erased_blob_keys) > 0 THEN
    DELETE FROM ledger_blobs r USING unnest(erased_blob_keys, erased_blob_slots) u(k, slot)
      WHERE r.row_key = u.k AND r.slot = u.slot;
  END IF;
  IF cardinality(blob_keys) > 0 THEN
    INSERT INTO ledger_blobs SELECT unnest(blob_keys), unnest(blob_slots), unnest(blob_ciphertexts)
      ON CONFLICT (row_key, slot) DO UPDATE SET ciphertext = excluded.ciphertext;
  END IF;
  IF cardinality(removed_entry_keys) > 0 THEN
    DELETE FROM ledger_index_entries r
      USING unnest(removed_entry_indexes, removed_entry_ranks, removed_entry_keys) u(i, rank, k)
      WHERE r.index_hash = u.i AND r.rank = u.rank AND r.row_key = u.k;
  END IF;
  IF cardinality(entry_keys) > 0 THEN
    INSERT INTO ledger_index_entries
      SELECT unnest(entry_indexes), unnest(entry_ranks), unnest(entry_keys);
  END IF;
  IF cardinality(event_positions) > 0 THEN
    INSERT INTO ledger_events SELECT unnest(event_subjects), unnest(event_versions), chain_number,
      unnest(event_positions), unnest(event_types), unnest(event_times), unnest(event_ciphertexts);
  END IF;
  IF cardinality(counter_hashes) > 0 THEN
    INSERT INTO ledger_counters AS r
      SELECT unnest(counter_hashes), chain_number % 64, unnest(counter_amounts)
      ON CONFLICT (counter_hash, shard) DO UPDATE SET count = r.count + excluded.count;
  END IF;
EXCEPTION WHEN unique_violation THEN
  RETURN QUERY
    SELECT k FROM unnest(transition_keys, transition_versions) u(k, v)
      JOIN ledger_transitions ON row_key = k AND version = v
    UNION SELECT row_key FROM ledger_calls WHERE row_key = ANY (call_keys)
    UNION SELECT row_key FROM ledger_mutable_rows WHERE row_key = ANY (inserted_keys)
    UNION SELECT k FROM unnest(updated_keys || removed_keys, updated_versions || removed_versions)
        u(k, v) LEFT JOIN ledger_mutable_rows ON row_key = k
      WHERE version IS DISTINCT FROM v - 1
    UNION SELECT k FROM unnest(new_hashes, new_owners) u(h, k) JOIN ledger_unique_keys ON hash = h
    UNION SELECT k FROM unnest(transferred_hashes, transferred_owners, previous_owners) u(h, k, p)
      JOIN ledger_unique_keys ON hash = h WHERE row_key <> p;
  -- The conflicting row has been deleted since, so every write is retried.
  IF NOT FOUND THEN
    RETURN QUERY SELECT unnest(transition_keys || updated_keys || removed_keys || inserted_keys);
  END IF;
END $$;
)sql";

// A generic plan may be built while the tables are empty, and must use indexes at any size. A
// commit that is not durable, also on a synchronous standby, could undo a claim, and the call would
// be sent again.
constexpr const char* session_settings_sql = R"sql(
SET default_transaction_isolation = 'read committed';
SET plan_cache_mode = force_generic_plan;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SET enable_material = off;
SET jit = off;
SELECT set_config('synchronous_commit', 'on', false)
  WHERE current_setting('synchronous_commit') IN ('off', 'local', 'remote_write');
)sql";

std::int64_t read_stored_format(Connection& connection) {
  if (connection.execute_statement("SELECT to_regclass('ledger_format')::text")
          .get_bytes(0, 0)
          .empty()) {
    return 0;
  }
  return connection.execute_statement("SELECT version FROM ledger_format").get_integer(0, 0);
}

void migrate_stored_rows(Connection& connection, const RowConverter& convert_row) {
  connection.execute_script(
      "CREATE UNLOGGED TABLE ledger_migrated_rows (id text COLLATE \"C\", row_key bigint,"
      " is_append_only bigint, version bigint, header bytea, state bytea, due_index_hash bigint,"
      " due bigint)");
  for (std::string last_id;;) {
    std::vector<MigratedRow> rows;
    const auto page =
        connection.execute_statement(select_format_1_rows_sql, Parameters().add_value(last_id));
    if (page.size() == 0) break;
    rows.reserve(static_cast<std::size_t>(page.size()));
    for (int i = 0; i < page.size(); ++i) {
      rows.push_back(
          convert_row({page.get_bytes(i, 0), page.get_integer(i, 1), page.get_integer(i, 2),
                       page.get_nullable_integer(i, 3).transform(to_time), page.get_bytes(i, 4),
                       page.get_integer(i, 5) != 0}));
    }
    using enum Type;
    connection.execute_statement(
        "INSERT INTO ledger_migrated_rows SELECT * FROM unnest($1::text[], $2::bigint[],"
        " $3::bigint[], $4::bigint[], $5::bytea[], $6::bytea[], $7::bigint[], $8::bigint[])",
        Parameters()
            .add_array(text, rows, &MigratedRow::id)
            .add_array(bigint, rows, &MigratedRow::row_key)
            .add_array(bigint, rows, &MigratedRow::is_append_only)
            .add_array(bigint, rows, &MigratedRow::version)
            .add_array(bytea, rows, &MigratedRow::header)
            .add_array(bytea, rows, &MigratedRow::state)
            .add_array(bigint, rows, &MigratedRow::due_index_hash)
            .add_array(bigint, rows, &MigratedRow::due));
    last_id = rows.back().id;
  }
  connection.execute_script(
      fmt::format("SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on; {}"
                  " DROP FUNCTION ledger_commit",
                  finish_migration_sql));
}

}  // namespace

std::string get_session_setup_sql(AccessMode access_mode) {
  if (access_mode != AccessMode::serve) return session_settings_sql;
  // A session that the client has abandoned must not wait for a lock indefinitely.
  return fmt::format("{} SET lock_timeout = '1300ms'; LISTEN holdpoint", session_settings_sql);
}

void prepare_schema(Connection& connection, AccessMode access_mode,
                    const std::function<RowConverter()>& create_converter) {
  connection.execute_script(
      "BEGIN; SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0;"
      " SELECT pg_advisory_xact_lock(x'486F6C64'::bigint)");
  // Locking a catalog table makes the tables visible that the previous lock holder created.
  connection.execute_script("SELECT FROM pg_class LIMIT 1");
  const auto stored_format = read_stored_format(connection);
  check_format(stored_format, access_mode);
  if (stored_format != current_format) {
    connection.execute_script(stored_format == 0 ? create_audit_tables_sql : begin_migration_sql);
    connection.execute_script(create_row_tables_sql);
    if (stored_format != 0) migrate_stored_rows(connection, create_converter());
    connection.execute_script(
        fmt::format("{} UPDATE ledger_format SET version = {};"
                    " INSERT INTO ledger_storage VALUES (ledger_storage_id(), 0)",
                    create_commit_function_sql, current_format));
  }
  connection.execute_script("COMMIT");
}

Parameters build_commit_parameters(const Batch& batch) {
  using enum Type;
  using Transition = Batch::Transition;
  using Call = Batch::CallWrite;
  using MutableRow = Batch::MutableRowWrite;
  using Key = Batch::KeyWrite;
  using Entry = Batch::IndexWrite;
  Parameters parameters;
  parameters.add_value(batch.chain.number).add_value(batch.chain.batch_sequence);
  parameters.add_value(batch.chain.ciphertext);
  const auto add_columns = [&](Type type, const auto& rows, auto... members) {
    (parameters.add_array(type, rows, members), ...);
  };
  add_columns(bigint, batch.transitions, &Transition::row_key, &Transition::version,
              &Transition::position, &Transition::at);
  add_columns(text, batch.transitions, &Transition::type);
  add_columns(bytea, batch.transitions, &Transition::event, &Transition::state);
  add_columns(bigint, batch.inserted_calls, &Call::row_key);
  add_columns(text, batch.inserted_calls, &Call::id);
  add_columns(bytea, batch.inserted_calls, &Call::header, &Call::view, &Call::request);
  add_columns(bigint, batch.updated_calls, &Call::row_key);
  add_columns(bytea, batch.updated_calls, &Call::header, &Call::view, &Call::request);
  parameters.add_array(bigint, batch.removed_calls);
  add_columns(bigint, batch.updated_rows, &MutableRow::row_key, &MutableRow::version);
  add_columns(bytea, batch.updated_rows, &MutableRow::state);
  add_columns(bigint, batch.removed_rows, &MutableRow::row_key, &MutableRow::version);
  add_columns(bigint, batch.inserted_rows, &MutableRow::row_key);
  add_columns(text, batch.inserted_rows, &MutableRow::id);
  add_columns(bytea, batch.inserted_rows, &MutableRow::state);
  for (const auto* keys : {&batch.released_keys, &batch.inserted_keys, &batch.transferred_keys}) {
    add_columns(bytea, *keys, &Key::hash);
    add_columns(bigint, *keys, &Key::row_key);
  }
  add_columns(bigint, batch.transferred_keys, &Key::previous_row_key);
  for (const auto* blobs : {&batch.erased_blobs, &batch.written_blobs}) {
    add_columns(bigint, *blobs, &Batch::BlobWrite::row_key, &Batch::BlobWrite::slot);
  }
  add_columns(bytea, batch.written_blobs, &Batch::BlobWrite::ciphertext);
  for (const auto* entries : {&batch.removed_entries, &batch.inserted_entries}) {
    add_columns(bigint, *entries, &Entry::index_hash, &Entry::rank, &Entry::row_key);
  }
  add_columns(bigint, batch.counter_deltas, &Batch::CounterDelta::counter_hash,
              &Batch::CounterDelta::amount);
  add_columns(text, batch.events, &StoredEvent::subject);
  add_columns(bigint, batch.events, &StoredEvent::version, &StoredEvent::position);
  add_columns(text, batch.events, &StoredEvent::type);
  add_columns(bigint, batch.events, &StoredEvent::at);
  add_columns(bytea, batch.events, &StoredEvent::ciphertext);
  return parameters;
}

}  // namespace holdpoint::ledger::postgres
