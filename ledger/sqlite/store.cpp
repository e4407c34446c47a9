#include "ledger/sqlite/store.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "ledger/sqlite/database.hpp"
#include "ledger/sqlite/files.hpp"
#include "ledger/sqlite/schema.hpp"

namespace holdpoint::ledger::sqlite {
namespace {

class SqliteStore final : public Store {
 public:
  SqliteStore(const std::filesystem::path& file, AccessMode access_mode,
              const CreateRowConverter& create_converter)
      : lock_(access_mode == AccessMode::inspect || file == ":memory:" ? nullptr
                                                                       : lock_for_writing(file)),
        db_(file, access_mode == AccessMode::inspect) {
    const auto stored_format = read_format(db_, file);
    check_format(stored_format, access_mode);
    if (access_mode == AccessMode::inspect) return;
    configure_writer(db_);
    if (lock_) {
      storage_id_ = get_file_identity(file);
      commit_marker_.emplace(file);
      if (stored_format == 0) commit_marker_->remove_files();  // of a deleted ledger
    }
    upgrade_schema(db_, stored_format, storage_id_, [&] { return create_converter(*this); });
  }

  [[nodiscard]] Time get_time() const override {
    return std::chrono::floor<Duration>(std::chrono::system_clock::now());
  }
  [[nodiscard]] bool is_shared() const override { return false; }

  std::string read_keyring() override {
    return db_.query_bytes("SELECT ciphertext FROM ledger_keyring");
  }

  void add_keyring(std::string_view ciphertext) override {
    db_.execute_statement("INSERT OR IGNORE INTO ledger_keyring VALUES (1, ?)", Bytes{ciphertext});
  }

  std::vector<Chain> read_chains() override {
    std::vector<Chain> chains;
    for (auto rows = db_.query_rows("SELECT * FROM ledger_chains ORDER BY number");
         rows.fetch_row();) {
      chains.push_back({rows.get_integer(0), rows.get_integer(1), rows.get_bytes(2)});
    }
    return chains;
  }

  bool add_chain(const Chain& chain, std::string_view keyring) override {
    return db_.execute_statement(
        "INSERT OR IGNORE INTO ledger_chains SELECT ?, ?, ? FROM ledger_keyring"
        " WHERE ciphertext = ?",
        chain.number, chain.batch_sequence, Bytes{chain.ciphertext}, Bytes{keyring});
  }

  StorageState read_storage_state() override {
    auto rows = db_.query_rows("SELECT storage_id, restore_time FROM ledger_storage");
    if (!rows.fetch_row()) throw StoreFailure("the row of ledger_storage has been deleted");
    restore_time_ms_ = rows.get_integer(1);
    const auto is_lost = [&](const CommitMarker::Position& position) {
      return position.restore_time_ms != restore_time_ms_ ||
             db_.query_integer(
                 "SELECT max(batch_sequence, -1 - batch_sequence) FROM ledger_chains"
                 " WHERE number = ?",
                 position.chain) < position.batch_sequence;
    };
    return {to_time(restore_time_ms_),
            rows.get_bytes(0) != storage_id_ ||
                (commit_marker_ && std::ranges::any_of(commit_marker_->get_positions(), is_lost))};
  }

  void record_restore(Time expected_time, Time new_time) override {
    db_.run_transaction(begin_write, [&] {
      const bool is_updated = db_.execute_statement(
          "UPDATE ledger_storage SET storage_id = ?, restore_time = ? WHERE restore_time = ?",
          storage_id_, new_time, expected_time);
      db_.execute_statement(close_chains_sql);
      return is_updated;
    });
    if (commit_marker_) commit_marker_->remove_files();
  }

  CommitConflicts commit_batch(const Batch& batch) override {
    const Chain& chain = batch.chain;
    CommitConflicts conflicts;
    const bool is_committed = db_.run_transaction(begin_write, [&] {
      conflicts.is_chain_lost = !db_.execute_statement(
          "UPDATE ledger_chains SET batch_sequence = ?2, ciphertext = ?3"
          " WHERE number = ?1 AND batch_sequence = ?2 - 1",
          chain.number, chain.batch_sequence, Bytes{chain.ciphertext});
      conflicts.row_keys = write_conditional_changes(batch);
      if (conflicts.is_chain_lost || !conflicts.row_keys.empty()) return false;
      write_calls_and_blobs(batch);
      write_indexes_and_events(batch);
      return true;
    });
    if (is_committed && commit_marker_) {
      commit_marker_->advance_to({restore_time_ms_, chain.number, chain.batch_sequence});
    }
    return conflicts;
  }

  std::int64_t fence(std::int64_t chain, std::int64_t batch_sequence) override {
    db_.execute_statement(
        "UPDATE ledger_chains SET batch_sequence = ?2 + 2 WHERE number = ?1"
        " AND batch_sequence = ?2",
        chain, batch_sequence);
    return db_.query_integer(
        "SELECT coalesce(max(batch_sequence), -1) FROM ledger_chains WHERE number = ?", chain);
  }

  void probe_disk_space() override {
    db_.run_transaction(begin_write, [&] {
      db_.execute_statement("INSERT OR REPLACE INTO ledger_blobs VALUES (0, -1, zeroblob(262144))");
      return db_.execute_statement("DELETE FROM ledger_blobs WHERE row_key = 0 AND slot = -1");
    });
  }

  bool has_no_external_writes() override {
    const auto data_version = db_.query_integer("PRAGMA data_version");
    return std::exchange(data_version_, data_version) == data_version;
  }

  std::vector<StoredRow> fetch_rows(std::span<const FetchRequest> requests) override {
    std::vector<StoredRow> rows;
    rows.reserve(requests.size());
    db_.run_transaction(begin_read, [&] {
      for (const auto& request : requests) rows.push_back(fetch_row(request));
      return true;
    });
    return rows;
  }

  std::vector<IndexPosition> scan_index(std::span<const std::int64_t> index_hashes,
                                        IndexPosition after, std::int64_t max_rank,
                                        std::int64_t limit) override {
    std::vector<IndexPosition> positions;
    for (const auto index_hash : index_hashes) {
      auto rows = db_.query_rows(
          "SELECT rank, row_key FROM ledger_index_entries WHERE index_hash = ?"
          " AND (rank, row_key) > (?, ?) AND rank <= ? ORDER BY rank, row_key LIMIT ?",
          index_hash, after.rank, after.row_key, max_rank, limit);
      while (rows.fetch_row()) positions.push_back({rows.get_integer(0), rows.get_integer(1)});
    }
    return positions;
  }

  std::vector<RowKey> scan_row_keys(RowKey min_row_key, std::int64_t limit) override {
    std::vector<RowKey> row_keys;
    auto rows = db_.query_rows(scan_row_keys_sql, min_row_key, limit);
    while (rows.fetch_row()) row_keys.push_back(rows.get_integer(0));
    return row_keys;
  }

  std::vector<std::int64_t> read_counters(std::span<const std::int64_t> counter_hashes) override {
    std::vector<std::int64_t> counts;
    for (const auto hash : counter_hashes) {
      counts.push_back(
          db_.query_integer("SELECT count FROM ledger_counters WHERE counter_hash = ?", hash));
    }
    return counts;
  }

  void scan_events(const EventFilter& filter,
                   const std::function<void(const StoredEvent&)>& visit) override {
    const auto sql = build_event_query(filter);
    auto rows = filter.subject ? db_.query_rows(sql, filter.since, filter.until, *filter.subject,
                                                to_row_key(*filter.subject))
                               : db_.query_rows(sql, filter.since, filter.until);
    while (rows.fetch_row()) {
      visit({rows.get_bytes(0), rows.get_nullable_integer(1), rows.get_integer(2),
             rows.get_integer(3), rows.get_integer(4), rows.get_bytes(5),
             to_time(rows.get_integer(6)), rows.get_bytes(7)});
    }
  }

  bool rotate_key(std::string_view old_keyring, std::string_view new_keyring,
                  const Reencrypt& reencrypt) override {
    db_.create_function("reencrypt", reencrypt);
    return db_.run_transaction(begin_write, [&] {
      if (!db_.execute_statement("UPDATE ledger_keyring SET ciphertext = ? WHERE ciphertext = ?",
                                 Bytes{new_keyring}, Bytes{old_keyring})) {
        return false;
      }
      db_.execute_statement(close_chains_sql);
      for (const auto& [table, columns] : get_encrypted_tables()) {
        db_.execute_statement(fmt::format("UPDATE {} SET ({}) = (reencrypt({}))", table,
                                          fmt::join(columns, ", "),
                                          fmt::join(columns, "), reencrypt(")));
      }
      return true;
    });
  }

 private:
  // Returns the keys of the rows that conflict. Any failure rolls back the whole batch, so
  // statements use OR FAIL or OR IGNORE, which need no statement journal.
  std::vector<RowKey> write_conditional_changes(const Batch& batch) {
    std::vector<RowKey> conflicts;
    const auto execute = [&](std::string_view sql, RowKey row_key, const auto&... values) {
      if (!db_.execute_statement(sql, row_key, values...)) conflicts.push_back(row_key);
    };
    for (const auto& row : batch.transitions) {
      execute("INSERT OR IGNORE INTO ledger_transitions VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
              row.row_key, row.version, batch.chain.number, row.position, row.at, row.type,
              Bytes{row.event}, Bytes{row.state});
    }
    for (const auto& call : batch.inserted_calls) {
      execute(
          "INSERT OR IGNORE INTO ledger_calls VALUES (?, ?, ?, coalesce(?, x''), coalesce(?, x''))",
          call.row_key, call.id, Bytes{call.header}, Bytes{call.view}, Bytes{call.request});
    }
    for (const auto& row : batch.updated_rows) {
      execute(
          "UPDATE OR FAIL ledger_mutable_rows SET version = ?2, state = ?3"
          " WHERE row_key = ?1 AND version = ?2 - 1",
          row.row_key, row.version, Bytes{row.state});
    }
    for (const auto& row : batch.removed_rows) {
      execute("DELETE FROM ledger_mutable_rows WHERE row_key = ? AND version = ? - 1", row.row_key,
              row.version);
    }
    for (const auto& row : batch.inserted_rows) {
      execute("INSERT OR IGNORE INTO ledger_mutable_rows VALUES (?, ?, ?, ?)", row.row_key, row.id,
              row.version, Bytes{row.state});
    }
    for (const auto& key : batch.released_keys) {
      db_.execute_statement("DELETE FROM ledger_unique_keys WHERE hash = ? AND row_key = ?",
                            Bytes{key.hash}, key.row_key);
    }
    for (const auto& key : batch.inserted_keys) {
      execute("INSERT OR IGNORE INTO ledger_unique_keys VALUES (?2, ?1)", key.row_key,
              Bytes{key.hash});
    }
    for (const auto& key : batch.transferred_keys) {
      execute(
          "INSERT OR FAIL INTO ledger_unique_keys VALUES (?2, ?1)"
          " ON CONFLICT DO UPDATE SET row_key = ?1 WHERE row_key = ?3",
          key.row_key, Bytes{key.hash}, key.previous_row_key);
    }
    return conflicts;
  }

  void write_calls_and_blobs(const Batch& batch) {
    for (const auto& call : batch.updated_calls) {
      db_.execute_statement(
          "UPDATE OR FAIL ledger_calls SET header = coalesce(?, header), view = coalesce(?, view),"
          " request = coalesce(?, request) WHERE row_key = ?",
          Bytes{call.header}, Bytes{call.view}, Bytes{call.request}, call.row_key);
    }
    for (const RowKey row_key : batch.removed_calls) {
      db_.execute_statement("DELETE FROM ledger_calls WHERE row_key = ?", row_key);
      db_.execute_statement("DELETE FROM ledger_blobs WHERE row_key = ?", row_key);
      db_.execute_statement("UPDATE OR FAIL ledger_transitions SET state = x'' WHERE row_key = ?",
                            row_key);
    }
    for (const auto& blob : batch.erased_blobs) {
      db_.execute_statement("DELETE FROM ledger_blobs WHERE row_key = ? AND slot = ?", blob.row_key,
                            blob.slot);
    }
    for (const auto& blob : batch.written_blobs) {
      db_.execute_statement("INSERT OR REPLACE INTO ledger_blobs VALUES (?, ?, ?)", blob.row_key,
                            blob.slot, Bytes{blob.ciphertext});
    }
  }

  void write_indexes_and_events(const Batch& batch) {
    for (const auto& entry : batch.removed_entries) {
      db_.execute_statement(
          "DELETE FROM ledger_index_entries WHERE index_hash = ? AND rank = ? AND row_key = ?",
          entry.index_hash, entry.rank, entry.row_key);
    }
    for (const auto& entry : batch.inserted_entries) {
      db_.execute_statement("INSERT OR IGNORE INTO ledger_index_entries VALUES (?, ?, ?)",
                            entry.index_hash, entry.rank, entry.row_key);
    }
    for (const auto& delta : batch.counter_deltas) {
      db_.execute_statement(
          "INSERT OR FAIL INTO ledger_counters VALUES (?1, ?2)"
          " ON CONFLICT DO UPDATE SET count = count + ?2",
          delta.counter_hash, delta.amount);
    }
    for (const auto& event : batch.events) {
      db_.execute_statement("INSERT OR FAIL INTO ledger_events VALUES (?, ?, ?, ?, ?, ?, ?)",
                            event.subject, event.version, event.chain, event.position, event.type,
                            event.at, Bytes{event.ciphertext});
    }
  }

  StoredRow fetch_row(const FetchRequest& request) {
    StoredRow row;
    if (!request.key_hash.empty()) {
      auto owner = db_.query_rows("SELECT row_key FROM ledger_unique_keys WHERE hash = ?",
                                  Bytes{request.key_hash});
      if (!owner.fetch_row()) return row;
      row.row_key = owner.get_integer(0);
    }
    const RowKey row_key = row.row_key.value_or(request.row_key);
    auto call = db_.query_rows(
        "SELECT id, header, iif(?2 & 1, request, NULL), iif(?2 & 2, view, NULL) FROM ledger_calls"
        " WHERE row_key = ?1",
        row_key, std::int64_t{request.slot_mask});
    if (!call.fetch_row()) {
      auto stored = db_.query_rows(
          "SELECT id, version, state FROM ledger_mutable_rows WHERE row_key = ?", row_key);
      if (!stored.fetch_row()) return row;
      return {row_key, stored.get_bytes(0), false, stored.get_integer(1), stored.get_bytes(2)};
    }
    row = {.row_key = row_key,
           .id = call.get_bytes(0),
           .is_append_only = true,
           .header = call.get_bytes(1),
           .rollback_guard = fetch_blob(row_key, rollback_guard_slot),
           .blobs = {call.get_bytes(2), call.get_bytes(3)}};
    auto latest = db_.query_rows(
        "SELECT version, state FROM ledger_transitions WHERE row_key = ?"
        " ORDER BY version DESC LIMIT 1",
        row_key);
    if (!latest.fetch_row()) return row;
    row.version = latest.get_integer(0);
    row.state = latest.get_bytes(1);
    for (const Slot slot : all_slots) {
      if (is_call_column(slot) || (request.slot_mask & to_bit(slot)) == 0) continue;
      row.blobs.at(to_index(slot)) = fetch_blob(row_key, slot);
    }
    return row;
  }

  std::string fetch_blob(RowKey row_key, Slot slot) {
    return db_.query_bytes("SELECT ciphertext FROM ledger_blobs WHERE row_key = ? AND slot = ?",
                           row_key, slot);
  }

  OpenFile lock_;
  Database db_;
  std::string storage_id_;
  std::optional<CommitMarker> commit_marker_;
  std::int64_t restore_time_ms_ = 0;
  std::optional<std::int64_t> data_version_;  // changes when another connection commits
};

}  // namespace

std::unique_ptr<Store> open_store(const std::filesystem::path& file, AccessMode access_mode,
                                  const CreateRowConverter& create_converter) {
  if (access_mode != AccessMode::serve) require_file(file);
  return std::make_unique<SqliteStore>(file, access_mode, create_converter);
}

}  // namespace holdpoint::ledger::sqlite
