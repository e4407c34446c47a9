#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ledger/ledger.hpp"

// The interface between the ledger and a database. A store sees only ciphertext and hashed names.
// An empty ciphertext means that the value is absent. docs/ledger.md describes the tables.
namespace holdpoint::ledger {

inline constexpr std::int64_t current_format = 2;

constexpr Time to_time(std::int64_t milliseconds) { return Time(Duration(milliseconds)); }

// Thrown by any method of a Store, and never by the ledger's public functions.
struct StoreFailure : std::runtime_error {
  using runtime_error::runtime_error;
  bool timed_out = false;
  bool in_doubt = false;  // a commit may have taken effect
};

// The integer primary key of a row. If `id` ends in exactly 32 hex digits, the key is the first 16
// of them, which the writer must keep unique; consecutive ids then share index pages. The key of
// any other id is a hash.
using RowKey = std::int64_t;
RowKey to_row_key(std::string_view id);
// Returns an id whose key is `row_key`, for a row whose own id cannot be read.
std::string make_placeholder_id(RowKey row_key);

// Each gateway process writes its own audit chain, so replicas share no lock.
struct Chain {
  std::int64_t number = 0;  // consecutive from 1
  // Incremented by each commit. A key rotation or a restore closes the chain by replacing
  // n with -1 - n.
  std::int64_t batch_sequence = 0;
  std::string ciphertext;  // of the ChainHead
};

struct StoredEvent {
  std::string subject;            // empty if `row_key` is set
  std::optional<RowKey> row_key;  // set if the event is stored in a transition
  std::int64_t version = 0;       // of the subject's row, if the same transaction wrote it
  std::int64_t chain = 0, position = 0;
  std::string type;
  Time at;
  std::string ciphertext;
};

struct StoredRow {
  std::optional<RowKey> row_key;  // nullopt if the requested row or unique key does not exist
  std::string id;                 // empty if the unique key refers to no row
  bool is_append_only = false;
  std::int64_t version = 0;
  std::string state, header, rollback_guard;
  std::array<std::string, all_slots.size()> blobs;
};

constexpr unsigned to_bit(Slot slot) { return 1U << std::to_underlying(slot); }
// The other slots are rows of ledger_blobs.
constexpr bool is_call_column(Slot slot) { return slot == Slot::request || slot == Slot::view; }
inline constexpr auto rollback_guard_slot = static_cast<Slot>(100);

struct FetchRequest {
  RowKey row_key = 0;
  std::string key_hash;    // if not empty, used instead of `row_key`
  unsigned slot_mask = 0;  // to_bit() of each requested slot
};

struct IndexPosition {
  std::int64_t rank = 0;
  RowKey row_key = 0;
  auto operator<=>(const IndexPosition&) const = default;
};

// The statements of one commit.
struct Batch {
  // Inserting it is the compare-and-swap of an append-only row.
  struct Transition {
    RowKey row_key = 0;
    std::int64_t version = 0;
    std::string state;          // empty for a removal
    std::int64_t position = 0;  // 0 without an event
    std::string type;
    Time at;
    std::string event;
  };
  struct CallWrite {
    RowKey row_key = 0;
    std::string id;
    std::optional<std::string> header, view, request;  // nullopt leaves the column unchanged
  };
  struct MutableRowWrite {
    RowKey row_key = 0;
    std::string id;
    std::int64_t version = 0;  // the stored version plus 1
    std::string state;
  };
  struct BlobWrite {
    RowKey row_key = 0;
    Slot slot = Slot::response;
    std::string ciphertext;
  };
  struct KeyWrite {
    std::string hash;
    RowKey row_key = 0, previous_row_key = 0;
  };
  struct IndexWrite {
    std::int64_t index_hash = 0, rank = 0;
    RowKey row_key = 0;
  };
  struct CounterDelta {
    std::int64_t counter_hash = 0, amount = 0;
  };

  Chain chain;  // the stored batch_sequence must be 1 less
  // Writes that can conflict are sorted, so that all replicas acquire locks in the same order.
  std::vector<Transition> transitions;
  std::vector<MutableRowWrite> updated_rows, removed_rows, inserted_rows;
  std::vector<KeyWrite> released_keys, inserted_keys, transferred_keys;
  std::vector<CallWrite> inserted_calls, updated_calls;
  std::vector<RowKey> removed_calls;  // also erases their blobs and the state of their transitions
  std::vector<BlobWrite> erased_blobs, written_blobs;
  std::vector<IndexWrite> removed_entries, inserted_entries;
  std::vector<CounterDelta> counter_deltas;
  std::vector<StoredEvent> events;  // those that are not stored in a transition
};

// If either member is set, the whole batch was rolled back.
struct CommitConflicts {
  bool is_chain_lost = false;  // the stored batch_sequence was not the expected one
  std::vector<RowKey> row_keys;
};

struct StorageState {
  Time restore_time;
  bool is_restored = false;  // the database is a copy or an earlier state, not yet recorded as one
};

struct EventFilter {
  std::optional<std::string> subject;
  Time since = Time::min(), until = Time::max();  // `until` is exclusive
  bool in_chain_order = false;                    // otherwise ordered by time
  std::int64_t max_count_per_type = 0;            // if not 0, only the latest events of each type
};

using Reencrypt = std::function<std::string(std::string_view)>;

// Methods block. Only get_time() and is_shared() are thread-safe.
class Store {
 public:
  virtual ~Store() = default;

  [[nodiscard]] virtual Time get_time() const = 0;
  [[nodiscard]] virtual bool is_shared() const = 0;

  // Returns an empty string for a new ledger.
  virtual std::string read_keyring() = 0;
  // Does nothing if a keyring exists.
  virtual void add_keyring(std::string_view ciphertext) = 0;
  virtual std::vector<Chain> read_chains() = 0;  // ordered by number
  // Returns false if `chain.number` exists, or if the stored keyring is not `keyring`.
  virtual bool add_chain(const Chain& chain, std::string_view keyring) = 0;

  virtual StorageState read_storage_state() = 0;
  // If the stored restore time is `expected_time`: sets it to `new_time`, records the identity of
  // the current storage, and closes every chain.
  virtual void record_restore(Time expected_time, Time new_time) = 0;

  virtual CommitConflicts commit_batch(const Batch& batch) = 0;
  // Adds 2 to the chain's sequence if it equals `batch_sequence`, so that a batch in flight can no
  // longer commit. Returns the resulting sequence, or -1 if the chain does not exist.
  virtual std::int64_t fence(std::int64_t chain, std::int64_t batch_sequence) = 0;
  // Writes and deletes 256 KiB. This fails on a full disk, where fence() might succeed.
  virtual void probe_disk_space() {}

  // Returns true only if no other connection has committed since the previous call.
  virtual bool has_no_external_writes() { return false; }
  // Returns one row for each request, from one snapshot.
  virtual std::vector<StoredRow> fetch_rows(std::span<const FetchRequest> requests) = 0;
  // Returns the first `limit` positions of each index, in any order.
  virtual std::vector<IndexPosition> scan_index(std::span<const std::int64_t> index_hashes,
                                                IndexPosition after, std::int64_t max_rank,
                                                std::int64_t limit) = 0;
  virtual std::vector<RowKey> scan_row_keys(RowKey min_row_key, std::int64_t limit) = 0;
  virtual std::vector<std::int64_t> read_counters(std::span<const std::int64_t> counter_hashes) = 0;
  // Uses one snapshot and constant memory. `visit` must not use the store.
  virtual void scan_events(const EventFilter& filter,
                           const std::function<void(const StoredEvent&)>& visit) = 0;

  // Notifies other replicas of a committed batch. They detect a lost notification as a gap.
  virtual void publish_changes(const Chain& /*chain*/, std::span<const RowChange> /*changes*/) {}
  // Returns other replicas' changes. Call it every second, and when the socket is readable.
  virtual ChangeBatch poll_changes() { return {}; }
  [[nodiscard]] virtual int get_notification_socket() const { return -1; }
  // Whether a notification arrived together with the response to another statement.
  [[nodiscard]] virtual bool has_pending_changes() const { return false; }

  // In one transaction: replaces the keyring, passes every ciphertext through `reencrypt`, and
  // closes every chain. Returns false if the stored keyring is not `old_keyring`.
  virtual bool rotate_key(std::string_view old_keyring, std::string_view new_keyring,
                          const Reencrypt& reencrypt) = 0;
};

// `serve` creates or migrates the schema and has timeouts; `inspect` only reads.
enum class AccessMode : std::uint8_t { serve, inspect, maintain };

// Throws StoreFailure unless `stored_format` can be opened in `access_mode`.
void check_format(std::int64_t stored_format, AccessMode access_mode);

// Converts a StoreFailure from `function` into an Error.
template <class Function>
auto catch_store_failure(Function function) -> decltype(function()) {
  try {
    return function();
  } catch (const StoreFailure& failure) {
    return std::unexpected(Error{failure.what()});
  }
}

// SQL that is the same for SQLite and PostgreSQL.

struct EncryptedTable {
  std::string_view name;
  std::vector<std::string_view> columns;
};
// Every column that a key rotation re-encrypts.
std::vector<EncryptedTable> get_encrypted_tables();

// Selects the fields of StoredEvent. `$1` and `$2` are `since` and `until`; with a subject, `$3`
// is the subject and `$4` its row key.
std::string build_event_query(const EventFilter& filter);

inline constexpr const char* close_chains_sql =
    "UPDATE ledger_chains SET batch_sequence = -1 - batch_sequence WHERE batch_sequence >= 0";

inline constexpr std::string_view scan_row_keys_sql = R"sql(
SELECT * FROM (SELECT row_key FROM ledger_calls WHERE row_key >= $1 ORDER BY 1 LIMIT $2) c
UNION
SELECT * FROM (SELECT row_key FROM ledger_mutable_rows WHERE row_key >= $1 ORDER BY 1 LIMIT $2) m
ORDER BY 1 LIMIT $2)sql";

}  // namespace holdpoint::ledger
