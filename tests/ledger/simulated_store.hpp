#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "ledger/sqlite/store.hpp"

namespace holdpoint::ledger {

// One database for any number of threadless ledgers, with a clock and failures that the test
// controls. It must outlive them. After a failure, a ledger retries once `current_time` has
// advanced by 250 ms.
//
//   SimulatedDatabase database;
//   auto ledger = Ledger::open_without_thread(database.connect(), key);
struct SimulatedDatabase {
  enum class InjectedFailure : std::uint8_t {
    none,
    refused,        // an error response; not committed
    request_lost,   // no response; not committed
    response_lost,  // no response; committed
    delayed,        // no response; reaches the database in deliver_delayed()
  };
  // Replaying the log on an empty database reproduces the content.
  using WriteLog = std::vector<std::function<void(Store&)>>;

  std::unique_ptr<Store> connect();
  void deliver_delayed() {
    for (const auto& batch : std::exchange(delayed, {})) execute_write(&Store::commit_batch, batch);
  }

  [[nodiscard]] WriteLog create_backup() const { return write_log; }
  // Replaces the database, and drops every connection.
  void restore_backup(WriteLog backup) {
    write_log = std::move(backup);
    store = sqlite::open_store(":memory:", AccessMode::serve);
    for (const auto& write : write_log) write(*store);
    delayed.clear();
    is_restored = true;
    ++restore_count;
  }

  template <class Method, class... Arguments>
  std::invoke_result_t<Method, Store&, Arguments...> execute_write(Method method,
                                                                   const Arguments&... arguments) {
    write_log.emplace_back([=](Store& target) { (target.*method)(arguments...); });
    return (store.get()->*method)(arguments...);
  }

  Time current_time{std::chrono::sys_days(std::chrono::year(2030) / 1 / 1)};
  std::deque<InjectedFailure> injected_failures;  // one for each of the next commits
  bool failures_time_out = false;   // the ledger then resolves the commit in a later run_once()
  bool is_unavailable = false;      // every call fails
  bool drop_notifications = false;  // other replicas receive only a gap

  std::unique_ptr<Store> store = sqlite::open_store(":memory:", AccessMode::serve);
  WriteLog write_log;
  bool is_restored = false;
  int restore_count = 0, connection_count = 0;
  std::vector<Batch> delayed;
  std::map<int, ChangeBatch> undelivered_changes;  // by connection id
};

class SimulatedStore : public Store {
 public:
  explicit SimulatedStore(SimulatedDatabase& database)
      : database_(database),
        connection_id_(++database.connection_count),
        restore_count_(database.restore_count) {
    database_.undelivered_changes[connection_id_];
  }
  ~SimulatedStore() override { database_.undelivered_changes.erase(connection_id_); }

  [[nodiscard]] Time get_time() const override { return database_.current_time; }
  [[nodiscard]] bool is_shared() const override { return true; }

  CommitConflicts commit_batch(const Batch& batch) override {
    using enum SimulatedDatabase::InjectedFailure;
    check_connection();
    auto injected = none;
    if (!database_.injected_failures.empty()) {
      injected = database_.injected_failures.front();
      database_.injected_failures.pop_front();
    }
    if (injected == none) return database_.execute_write(&Store::commit_batch, batch);
    if (injected == response_lost) database_.execute_write(&Store::commit_batch, batch);
    if (injected == delayed) database_.delayed.push_back(batch);
    notify_other_connections({.has_gap = true});
    StoreFailure failure("simulated failure");
    failure.in_doubt = injected != refused;
    failure.timed_out = database_.failures_time_out;
    throw StoreFailure(failure);
  }

  void publish_changes(const Chain&, std::span<const RowChange> changes) override {
    if (database_.drop_notifications) return notify_other_connections({.has_gap = true});
    notify_other_connections({{changes.begin(), changes.end()}});
  }
  ChangeBatch poll_changes() override {
    return std::exchange(check_connection().undelivered_changes[connection_id_], {});
  }

  StorageState read_storage_state() override {
    return {get_store().read_storage_state().restore_time, database_.is_restored};
  }
  void record_restore(Time expected_time, Time new_time) override {
    check_connection().execute_write(&Store::record_restore, expected_time, new_time);
    database_.is_restored = false;
  }
  void add_keyring(std::string_view ciphertext) override {
    check_connection().execute_write(&Store::add_keyring, std::string(ciphertext));
  }
  bool add_chain(const Chain& chain, std::string_view keyring) override {
    return check_connection().execute_write(&Store::add_chain, chain, std::string(keyring));
  }
  std::int64_t fence(std::int64_t chain, std::int64_t batch_sequence) override {
    return check_connection().execute_write(&Store::fence, chain, batch_sequence);
  }
  bool rotate_key(std::string_view, std::string_view, const Reencrypt&) override {
    throw StoreFailure("key rotation is not simulated");
  }

  std::string read_keyring() override { return get_store().read_keyring(); }
  std::vector<Chain> read_chains() override { return get_store().read_chains(); }
  std::vector<StoredRow> fetch_rows(std::span<const FetchRequest> requests) override {
    return get_store().fetch_rows(requests);
  }
  std::vector<IndexPosition> scan_index(std::span<const std::int64_t> index_hashes,
                                        IndexPosition after, std::int64_t max_rank,
                                        std::int64_t limit) override {
    return get_store().scan_index(index_hashes, after, max_rank, limit);
  }
  std::vector<RowKey> scan_row_keys(RowKey min_row_key, std::int64_t limit) override {
    return get_store().scan_row_keys(min_row_key, limit);
  }
  std::vector<std::int64_t> read_counters(std::span<const std::int64_t> counter_hashes) override {
    return get_store().read_counters(counter_hashes);
  }
  void scan_events(const EventFilter& filter,
                   const std::function<void(const StoredEvent&)>& visit) override {
    get_store().scan_events(filter, visit);
  }

 private:
  SimulatedDatabase& check_connection() {
    if (database_.is_unavailable ||
        std::exchange(restore_count_, database_.restore_count) != database_.restore_count) {
      throw StoreFailure("simulated outage");
    }
    return database_;
  }
  Store& get_store() { return *check_connection().store; }

  void notify_other_connections(const ChangeBatch& batch) {
    for (auto& [connection_id, undelivered] : database_.undelivered_changes) {
      if (connection_id == connection_id_) continue;
      undelivered.has_gap = undelivered.has_gap || batch.has_gap;
      for (const auto& change : batch.changes) {
        undelivered.changes.push_back({change.kind, change.id, change.version});
      }
    }
  }

  SimulatedDatabase& database_;
  int connection_id_, restore_count_;
};

inline std::unique_ptr<Store> SimulatedDatabase::connect() {
  return std::make_unique<SimulatedStore>(*this);
}

}  // namespace holdpoint::ledger
