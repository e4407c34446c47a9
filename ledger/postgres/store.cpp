#include "ledger/postgres/store.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <ranges>

#include "ledger/postgres/connection.hpp"
#include "ledger/postgres/feed.hpp"
#include "ledger/postgres/schema.hpp"

namespace holdpoint::ledger::postgres {
namespace {

constexpr Duration statement_timeout{1500};  // so that a caller gets its error within 2 s
constexpr Duration poll_interval{1000};

Duration get_steady_time() {
  return std::chrono::floor<Duration>(std::chrono::steady_clock::now().time_since_epoch());
}

// The last columns are the blobs, in the order of `all_slots`. A join on NULL reads no page.
constexpr std::string_view fetch_sql = R"sql(
SELECT w.position, CASE WHEN w.hash <> '' THEN w.k ELSE coalesce(c.row_key, m.row_key) END,
  coalesce(c.id, m.id), c.row_key, coalesce(t.version, m.version), coalesce(t.state, m.state),
  c.header, (SELECT ciphertext FROM ledger_blobs WHERE row_key = c.row_key AND slot = 100),
  CASE WHEN w.slots & 1 > 0 THEN c.request END, CASE WHEN w.slots & 2 > 0 THEN c.view END,
  (SELECT ciphertext FROM ledger_blobs WHERE w.slots & 4 > 0 AND row_key = c.row_key AND slot = 2),
  (SELECT ciphertext FROM ledger_blobs WHERE w.slots & 8 > 0 AND row_key = c.row_key AND slot = 3)
FROM (SELECT CASE WHEN u.hash = '' THEN u.k
                  ELSE (SELECT row_key FROM ledger_unique_keys WHERE hash = u.hash) END AS k,
             u.hash, u.slots, u.position
      FROM unnest($1::bigint[], $2::bytea[], $3::bigint[]) WITH ORDINALITY
        u(k, hash, slots, position) OFFSET 0) w
  LEFT JOIN ledger_calls c ON c.row_key = w.k
  LEFT JOIN LATERAL (SELECT version, state FROM ledger_transitions WHERE row_key = c.row_key
                     ORDER BY version DESC LIMIT 1) t ON true
  LEFT JOIN ledger_mutable_rows m ON m.row_key = CASE WHEN c.row_key IS NULL THEN w.k END)sql";
static_assert(std::to_underlying(rollback_guard_slot) == 100 && all_slots.size() == 4);

class PostgresStore final : public Store {
 public:
  PostgresStore(const std::string& url, AccessMode access_mode,
                const CreateRowConverter& create_converter)
      : db_(url, get_session_setup_sql(access_mode)) {
    prepare_schema(db_, access_mode, [&] { return create_converter(*this); });
    poll_clock_and_chains();
    if (access_mode == AccessMode::serve) db_.set_timeout(statement_timeout);
  }

  [[nodiscard]] Time get_time() const override {
    return Time(get_steady_time() + clock_offset_.load());
  }
  [[nodiscard]] bool is_shared() const override { return true; }

  std::string read_keyring() override {
    return db_.execute_statement("SELECT (SELECT ciphertext FROM ledger_keyring)").get_bytes(0, 0);
  }

  void add_keyring(std::string_view ciphertext) override {
    db_.execute_statement("INSERT INTO ledger_keyring VALUES (1, $1) ON CONFLICT DO NOTHING",
                          Parameters().add_value(ciphertext));
  }

  std::vector<Chain> read_chains() override {
    std::vector<Chain> chains;
    db_.stream_rows("SELECT * FROM ledger_chains ORDER BY number", {}, [&](const ResultTable& row) {
      chains.push_back({row.get_integer(0, 0), row.get_integer(0, 1), row.get_bytes(0, 2)});
    });
    return chains;
  }

  bool add_chain(const Chain& chain, std::string_view keyring) override {
    Parameters parameters;
    parameters.add_value(chain.number).add_value(chain.batch_sequence);
    const auto inserted = db_.execute_statement(
        "INSERT INTO ledger_chains SELECT $1, $2, $3 FROM ledger_keyring"
        " WHERE ciphertext = $4 FOR SHARE ON CONFLICT DO NOTHING RETURNING number",
        parameters.add_value(chain.ciphertext).add_value(keyring));
    return inserted.size() > 0;
  }

  StorageState read_storage_state() override {
    completed_transaction_count_.reset();  // this may be another server
    const auto state = db_.execute_statement(
        "SELECT restore_time, (storage_id <> ledger_storage_id())::int::bigint"
        " FROM ledger_storage");
    if (state.size() == 0) throw StoreFailure("the row of ledger_storage has been deleted");
    return {to_time(state.get_integer(0, 0)), state.get_integer(0, 1) != 0};
  }

  void record_restore(Time expected_time, Time new_time) override {
    db_.execute_statement(
        fmt::format("WITH updated AS (UPDATE ledger_storage SET restore_time = $1,"
                    " storage_id = ledger_storage_id() WHERE restore_time = $2 RETURNING 1)"
                    " {} AND EXISTS (SELECT FROM updated)",
                    close_chains_sql),
        Parameters().add_value(new_time).add_value(expected_time));
  }

  CommitConflicts commit_batch(const Batch& batch) override {
    const auto parameters = build_commit_parameters(batch);
    static const auto sql = fmt::format(
        "SELECT * FROM ledger_commit(${})",
        fmt::join(std::views::iota(std::size_t{1}, parameters.get_values().size() + 1), ", $"));
    const auto result = db_.execute_statement(sql, parameters);
    CommitConflicts conflicts;
    for (int i = 0; i < result.size(); ++i) {
      const auto row_key = result.get_nullable_integer(i, 0);
      if (!row_key) return {.is_chain_lost = true};
      conflicts.row_keys.push_back(*row_key);
    }
    own_transaction_count_ += 2;  // the function's EXCEPTION block is a subtransaction
    return conflicts;
  }

  std::int64_t fence(std::int64_t chain, std::int64_t batch_sequence) override {
    // The update is unconditional, so it waits for a commit in progress and sees its result.
    const auto updated = db_.execute_statement(
        "UPDATE ledger_chains SET batch_sequence = batch_sequence"
        " + CASE WHEN batch_sequence = $2 THEN 2 ELSE 0 END"
        " WHERE number = $1 RETURNING batch_sequence",
        Parameters().add_value(chain).add_value(batch_sequence));
    if (updated.size() == 0) return -1;
    feed_.record_own_sequence(chain, updated.get_integer(0, 0));
    return updated.get_integer(0, 0);
  }

  void probe_disk_space() override {
    db_.execute_script(
        "INSERT INTO ledger_blobs VALUES (pg_backend_pid(), -1, repeat('x', 262144)::bytea);"
        " DELETE FROM ledger_blobs WHERE row_key = pg_backend_pid() AND slot = -1");
  }

  // Every write in the cluster takes a transaction id. If this session accounts for all the ids
  // that have completed, nothing else has written.
  bool has_no_external_writes() override {
    const auto completed_count = db_.execute_statement(
                                        "SELECT pg_snapshot_xmax(s)::text::bigint - (SELECT "
                                        "count(*) FROM pg_snapshot_xip(s))"
                                        " FROM pg_current_snapshot() s")
                                     .get_integer(0, 0);
    const auto own_count = std::exchange(own_transaction_count_, 0);
    return std::exchange(completed_transaction_count_, completed_count) ==
           completed_count - own_count;
  }

  std::vector<StoredRow> fetch_rows(std::span<const FetchRequest> requests) override {
    const auto table = db_.execute_statement(
        fetch_sql, Parameters()
                       .add_array(Type::bigint, requests, &FetchRequest::row_key)
                       .add_array(Type::bytea, requests, &FetchRequest::key_hash)
                       .add_array(Type::bigint, requests, &FetchRequest::slot_mask));
    std::vector<StoredRow> rows(requests.size());
    for (int i = 0; i < table.size(); ++i) {
      auto& row = rows.at(static_cast<std::size_t>(table.get_integer(i, 0) - 1));
      row = {.row_key = table.get_nullable_integer(i, 1),
             .id = table.get_bytes(i, 2),
             .is_append_only = table.get_nullable_integer(i, 3).has_value(),
             .version = table.get_integer(i, 4),
             .state = table.get_bytes(i, 5),
             .header = table.get_bytes(i, 6),
             .rollback_guard = table.get_bytes(i, 7)};
      for (int column = 8; auto& blob : row.blobs) blob = table.get_bytes(i, column++);
    }
    return rows;
  }

  std::vector<IndexPosition> scan_index(std::span<const std::int64_t> index_hashes,
                                        IndexPosition after, std::int64_t max_rank,
                                        std::int64_t limit) override {
    Parameters parameters;
    parameters.add_array(Type::bigint, index_hashes).add_value(after.rank).add_value(after.row_key);
    const auto table = db_.execute_statement(
        "SELECT e.* FROM unnest($1::bigint[]) i, LATERAL (SELECT rank, row_key"
        " FROM ledger_index_entries WHERE index_hash = i AND (rank, row_key) > ($2, $3)"
        " AND rank <= $4 ORDER BY rank, row_key LIMIT $5) e",
        parameters.add_value(max_rank).add_value(limit));
    std::vector<IndexPosition> positions(static_cast<std::size_t>(table.size()));
    for (int i = 0; auto& position : positions) {
      position = {table.get_integer(i, 0), table.get_integer(i, 1)};
      ++i;
    }
    return positions;
  }

  std::vector<RowKey> scan_row_keys(RowKey min_row_key, std::int64_t limit) override {
    return query_integers(scan_row_keys_sql, Parameters().add_value(min_row_key).add_value(limit));
  }

  std::vector<std::int64_t> read_counters(std::span<const std::int64_t> counter_hashes) override {
    return query_integers(
        "SELECT (SELECT sum(count)::bigint FROM ledger_counters WHERE counter_hash = h)"
        " FROM unnest($1::bigint[]) h",
        Parameters().add_array(Type::bigint, counter_hashes));
  }

  void scan_events(const EventFilter& filter,
                   const std::function<void(const StoredEvent&)>& visit) override {
    Parameters parameters;
    parameters.add_value(filter.since).add_value(filter.until);
    if (filter.subject)
      parameters.add_value(*filter.subject).add_value(to_row_key(*filter.subject));
    db_.stream_rows(build_event_query(filter), parameters, [&](const ResultTable& row) {
      visit({row.get_bytes(0, 0), row.get_nullable_integer(0, 1), row.get_integer(0, 2),
             row.get_integer(0, 3), row.get_integer(0, 4), row.get_bytes(0, 5),
             to_time(row.get_integer(0, 6)), row.get_bytes(0, 7)});
    });
  }

  void publish_changes(const Chain& chain, std::span<const RowChange> changes) override {
    if (feed_.publish_changes(chain, changes)) ++own_transaction_count_;
  }

  ChangeBatch poll_changes() override {
    db_.consume_input();
    if (get_steady_time() - last_poll_time_ >= poll_interval) poll_clock_and_chains();
    return feed_.take_changes();
  }

  [[nodiscard]] int get_notification_socket() const override { return db_.get_socket(); }
  [[nodiscard]] bool has_pending_changes() const override { return db_.has_notifications(); }

  bool rotate_key(std::string_view old_keyring, std::string_view new_keyring,
                  const Reencrypt& reencrypt) override {
    db_.execute_script("BEGIN");
    const auto updated = db_.execute_statement(
        "UPDATE ledger_keyring SET ciphertext = $1 WHERE ciphertext = $2 RETURNING 1",
        Parameters().add_value(new_keyring).add_value(old_keyring));
    if (updated.size() > 0) {
      db_.execute_script(close_chains_sql);  // no replica can commit from here on
      for (const auto& table : get_encrypted_tables()) reencrypt_table(table, reencrypt);
    }
    db_.execute_script("COMMIT");
    return updated.size() > 0;
  }

 private:
  std::vector<std::int64_t> query_integers(std::string_view sql, const Parameters& parameters) {
    const auto table = db_.execute_statement(sql, parameters);
    std::vector<std::int64_t> values(static_cast<std::size_t>(table.size()));
    for (int i = 0; auto& value : values) value = table.get_integer(i++, 0);
    return values;
  }

  // Synchronizes the clock, and detects commits whose notification was lost.
  void poll_clock_and_chains() {
    last_poll_time_ = get_steady_time();
    const auto table = db_.execute_statement(
        "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint, number, batch_sequence"
        " FROM (SELECT) one_row LEFT JOIN ledger_chains ON true");
    // The server read its clock during the round trip. An offset within those bounds is kept, so
    // that the time does not jitter.
    const Duration server_time(table.get_integer(0, 0));
    clock_offset_ = std::clamp(clock_offset_.load(), server_time - get_steady_time() - Duration(1),
                               server_time - last_poll_time_ + Duration(1));
    std::vector<Chain> chains;
    chains.reserve(static_cast<std::size_t>(table.size()));
    for (int i = 0; i < table.size(); ++i) {
      chains.push_back({table.get_integer(i, 1), table.get_integer(i, 2)});
    }
    feed_.check_for_gap(chains);
  }

  void reencrypt_table(const EncryptedTable& table, const Reencrypt& reencrypt) {
    constexpr std::size_t max_update_bytes = std::size_t{8} << 20U;
    const auto columns = fmt::format("{}", fmt::join(table.columns, ", "));
    const auto update_sql = fmt::format(
        "UPDATE {} t SET ({}) = ROW(u.{}) FROM unnest($1::text[], ${}::bytea[]) u(tuple_id, {})"
        " WHERE t.ctid = u.tuple_id::tid",
        table.name, columns, fmt::join(table.columns, ", u."),
        fmt::join(std::views::iota(std::size_t{2}, table.columns.size() + 2), "::bytea[], $"),
        columns);
    db_.execute_script(
        fmt::format("DECLARE {0} CURSOR FOR SELECT ctid::text, {1} FROM {0}", table.name, columns));
    for (bool has_rows = true; has_rows;) {
      std::vector<std::string> tuple_ids;
      std::vector<std::vector<std::string>> values(table.columns.size());
      for (std::size_t byte_count = 0; has_rows && byte_count < max_update_bytes;) {
        has_rows = false;
        db_.stream_rows(fmt::format("FETCH 16 FROM {}", table.name), {}, [&](const auto& row) {
          has_rows = true;
          tuple_ids.push_back(row.get_bytes(0, 0));
          for (int index = 1; auto& column : values) {
            byte_count += column.emplace_back(reencrypt(row.get_bytes(0, index++))).size() + 32;
          }
        });
      }
      Parameters parameters;
      parameters.add_array(Type::text, tuple_ids);
      for (const auto& column : values) parameters.add_array(Type::bytea, column);
      db_.execute_statement(update_sql, parameters);
    }
  }

  Connection db_;
  Feed feed_{db_};
  Duration last_poll_time_{};
  std::atomic<Duration> clock_offset_{};  // server time minus steady time
  // As of the previous has_no_external_writes(), and since then. The second must never overcount.
  std::optional<std::int64_t> completed_transaction_count_;
  std::int64_t own_transaction_count_ = 0;
};

}  // namespace

std::unique_ptr<Store> open_store(const std::string& url, AccessMode access_mode,
                                  const CreateRowConverter& create_converter) {
  return std::make_unique<PostgresStore>(url, access_mode, create_converter);
}

}  // namespace holdpoint::ledger::postgres
