#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ledger/row.hpp"
#include "ledger/settings.hpp"
#include "policy/base/error.hpp"

namespace holdpoint::ledger {

class Store;

// Allows a write to add `key` while it belongs to the row `owner_id`.
struct KeyTransfer {
  std::string key, owner_id;
};

// A compare-and-swap. It conflicts unless `before` is the current version and was obtained after
// the latest restore, and each key that `after` adds is unused or listed in `key_transfers`.
struct Write {
  RowPtr before;             // from a read or a commit; null for a new row
  std::optional<Row> after;  // nullopt removes the row with its blobs, keys and index entries
  std::vector<Blob> put;     // at most one for each slot; replaces the existing blob
  std::vector<Slot> erase;
  std::vector<KeyTransfer> key_transfers;
};

// Rejects a transaction if `counter` is at least `max_count`. Exact on one replica; concurrent
// batches of several replicas can exceed it.
struct CounterLimit {
  std::string counter;
  std::int64_t max_count = 0;
};

// Committed atomically. The first event about an append-only row in `writes` is stored in that
// row's transition, so the state cannot be rolled back without breaking the audit chain.
struct Transaction {
  std::vector<Write> writes;  // at most one for each row
  std::vector<Event> events;
  std::vector<CounterLimit> counter_limits;
  // If the commit's response is lost, wait without a timeout until its result is known.
  bool await_resolution = false;
};

enum class CommitStatus : std::uint8_t {
  committed,       // and durable
  conflict,        // not written; read again and retry
  limit_exceeded,  // not written
  // With `await_resolution`, not written. Otherwise it may have been written, in which case
  // subscribers receive it later.
  unavailable,
};

struct CommitResult {
  CommitStatus status = CommitStatus::unavailable;
  std::vector<RowPtr> rows;  // if committed, one for each write; null for a removal
};

// Finds a row by `id`, or by `key` if `id` is empty. A malformed `id` finds nothing.
struct Lookup {
  Kind kind = Kind::approval;
  std::string id, key;
  std::vector<Slot> blobs;  // read in the same snapshot as the row
};

struct LookupResult {
  RowPtr row;  // null if absent or corrupt
  // The row or a blob failed authentication, or the key refers to a row that does not have it.
  bool corrupt = false;
  std::string id;  // also set for a corrupt row, for use in a KeyTransfer
  Blobs blobs;     // the requested blobs that exist

  [[nodiscard]] const std::string* get_blob(Slot slot) const {
    return blobs.at(to_index(slot)).get();
  }
};

// The position in an index after which a scan continues. An empty `id` precedes all of `rank`.
struct Cursor {
  std::int64_t rank = 0;
  std::string id;
  bool operator==(const Cursor&) const = default;
};

struct Query {
  // Merged into one order. A row with the same rank in several indexes is returned once.
  std::vector<std::string> indexes;
  // Instead of `indexes`: the rows of `kind` with `due` <= `due_by`, earliest first.
  std::optional<Time> due_by;
  Kind kind = Kind::approval;
  std::optional<Cursor> after;
  std::size_t limit = 50;
  // Optional; runs on the ledger thread. A query stops after skipping 2,000 rows, so a page can
  // be short or empty and still have a `next` cursor.
  std::function<bool(const Row&)> filter;
  std::vector<Slot> blobs;
};

struct Page {
  std::vector<LookupResult> rows;  // corrupt rows are omitted
  std::optional<Cursor> next;      // nullopt at the end
};

struct RowChange {
  Kind kind = Kind::approval;
  std::string id;
  std::int64_t version = 0;  // 0 if removed
  RowPtr row;                // set only if this replica wrote it
};

// Committed changes of any replica. Local changes are published just before their callbacks run.
struct ChangeBatch {
  std::vector<RowChange> changes;
  bool has_gap = false;  // changes may have been missed; read awaited rows again
};

struct Health {
  bool available = true;
  std::string error_message;
  // Totals since the ledger was opened.
  std::uint64_t commit_count = 0, transaction_count = 0, conflict_count = 0, corrupt_read_count = 0;
};

// Every method is thread-safe, may be called from a callback, and returns immediately. Each
// callback runs exactly once, later, on the ledger thread, and must not block or throw.
// A read sees every commit that any replica acknowledged before the read was requested. If the
// database is unavailable, operations fail within 2 s and the ledger reconnects automatically.
// Concurrent reads share one query, and concurrent transactions share one commit.
class Ledger {
 public:
  template <class T>
  using Callback = std::function<void(Expected<T>)>;
  using Log = std::function<void(std::string_view)>;

  // Blocks while it connects, checks the key and migrates. `log` receives a message for each
  // migration, restore, outage, recovery and corrupt row. If a PostgreSQL server is down, it
  // returns an unavailable ledger, which opens once the server is up.
  [[nodiscard]] static Expected<std::unique_ptr<Ledger>> open(const Settings& settings,
                                                              Log log = {});

  // For simulation: work happens only in run_once(), and destruction drops pending callbacks as
  // a crash would. `key` is 32 bytes.
  [[nodiscard]] static Expected<std::unique_ptr<Ledger>> open_without_thread(
      std::unique_ptr<Store> store, std::string_view key);
  // Runs posted functions, publishes other replicas' changes, executes the queued reads, and
  // commits one batch. Returns false if there was no work.
  bool run_once();

  // Completes the queued operations and joins the thread. Later requests are dropped without a
  // callback. Must be called before destroying anything that a callback uses.
  void stop();
  ~Ledger();

  // Runs `function` later on the ledger thread, also during an outage.
  void post(std::move_only_function<void()> function);

  // `flush` runs on the ledger thread after each group of callbacks, before the thread blocks.
  void set_flush_callback(std::function<void()> flush);

  void commit_transaction(Transaction transaction, std::function<void(CommitResult)> on_complete);

  // Returns one result for each lookup, in order.
  void read_rows(std::vector<Lookup> lookups, Callback<std::vector<LookupResult>> on_complete);
  void scan_index(Query query, Callback<Page> on_complete);
  // Returns the number of rows that have `counter`, in constant time.
  void read_counter(std::string counter, Callback<std::int64_t> on_complete);
  // Returns the events of `subject`, oldest first: the latest 1,000 of each type, unless edited.
  void read_events(std::string subject, Callback<std::vector<Event>> on_complete);

  // `listener` runs on the ledger thread until stop().
  void subscribe_to_changes(std::function<void(const ChangeBatch&)> listener);

  // The database's clock, which all replicas share. Executes no query.
  [[nodiscard]] Time get_time() const;
  // When a restore of the database was last detected; the epoch if never. It is durable and only
  // increases. A replica adopts a new value before its next commit, and publishes a gap.
  [[nodiscard]] Time get_restore_time() const;
  [[nodiscard]] Health get_health() const;
  // Health::available, without taking a lock.
  [[nodiscard]] bool is_available() const;
  // Whether the database has been reached at least once. derive_key() requires it.
  [[nodiscard]] bool is_open() const;
  // Whether other replicas can write to this ledger.
  [[nodiscard]] bool is_shared() const;
  // Returns 32 secret bytes for `purpose`, identical on all replicas and across key rotations.
  [[nodiscard]] std::string derive_key(std::string_view purpose) const;

 private:
  struct State;
  explicit Ledger(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace holdpoint::ledger
