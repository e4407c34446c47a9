#include "ledger/ledger.hpp"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <deque>
#include <future>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "ledger/committer.hpp"
#include "ledger/open_store.hpp"
#include "ledger/reader.hpp"
#include "ledger/wakeup_event.hpp"

namespace holdpoint::ledger {
namespace {

constexpr Duration idle_timeout{250}, recovery_probe_interval{250}, open_retry_interval{500};
constexpr std::size_t max_logged_corrupt_rows = 1000;

}  // namespace

struct UnlockedStore {
  std::unique_ptr<Store> store;
  Keyring keyring;
};

// Connects, checks the key and migrates.
static Expected<UnlockedStore> open_unlocked_store(const Settings& settings,
                                                   const Ledger::Log& log) {
  const auto create_converter = [&](Store& store) -> RowConverter {
    const auto keyring = unlock_keyring(store, settings, AccessMode::serve);
    if (!keyring) throw StoreFailure(keyring.error().message);
    log(fmt::format("ledger: migrating to format {}", current_format));
    return std::bind_front(&Codec::migrate_row, Codec(*keyring));
  };
  return catch_store_failure([&]() -> Expected<UnlockedStore> {
    auto store = open_store(settings, AccessMode::serve, create_converter);
    auto keyring = unlock_keyring(*store, settings, AccessMode::serve);
    if (!keyring) return std::unexpected(keyring.error());
    return UnlockedStore{std::move(store), std::move(*keyring)};
  });
}

struct QueuedRead {
  std::vector<Lookup> lookups;
  Ledger::Callback<std::vector<LookupResult>> on_complete;
};

// A read that cannot share a statement with others.
struct QueuedQuery {
  template <class T, class Execute>
  QueuedQuery(Execute execute_query, Ledger::Callback<T> on_complete) {
    auto callback = std::make_shared<Ledger::Callback<T>>(std::move(on_complete));
    execute = [execute_query = std::move(execute_query), callback](Reader& reader) {
      (*callback)(execute_query(reader));
    };
    on_error = [callback](const Error& error) { (*callback)(std::unexpected(error)); };
  }

  std::function<void(Reader&)> execute;
  std::function<void(const Error&)> on_error;
};

struct Ledger::State {
  using Listener = std::function<void(const ChangeBatch&)>;

  explicit State(Log logger) : log(logger ? std::move(logger) : [](std::string_view) {}) {}

  // Throws StoreFailure, and may then be called again.
  void attach_store(UnlockedStore unlocked) {
    store = std::move(unlocked.store);
    root_hmac.emplace(unlocked.keyring.root_key);
    codec.emplace(unlocked.keyring);
    committer.emplace(
        *store, *codec, row_cache, unlocked.keyring.ciphertext,
        Committer::Callbacks{[this](const ChangeBatch& batch) { publish_changes(batch); }, log,
                             [this] { flush_callback(); }});
    reader.emplace(*store, *codec, row_cache, *committer,
                   [this](std::string_view id) { report_corrupt_row(id); });
    committer->check_storage();
    is_open = true;
  }

  // Fails every operation until the database can be opened. Returns false if stopped before that.
  bool wait_for_database(const Settings& settings) {
    const Error error{"the database has been unavailable since the start"};
    std::future<Expected<UnlockedStore>> attempt;
    std::string logged_message;
    for (Instant next_attempt_at; !is_open;) {
      run_posted_functions();
      for (auto& read : drain_queue(reads)) read.on_complete(std::unexpected(error));
      for (auto& query : drain_queue(queries)) query.on_error(error);
      for (auto& pending : drain_queue(transactions)) pending.on_complete({});
      flush_callback();
      // Connecting can block for seconds, so it has its own thread.
      if (!attempt.valid() && Instant::clock::now() >= next_attempt_at) {
        attempt = std::async(std::launch::async, open_unlocked_store, settings, log);
      } else if (attempt.valid() &&
                 attempt.wait_for(Duration::zero()) == std::future_status::ready) {
        next_attempt_at = Instant::clock::now() + open_retry_interval;
        const auto opened = catch_store_failure([&] {
          return attempt.get().transform(
              [this](UnlockedStore&& unlocked) { attach_store(std::move(unlocked)); });
        });
        if (!opened && std::exchange(logged_message, opened.error().message) != logged_message) {
          log("ledger: cannot open: " + logged_message);
        }
        continue;
      }
      std::unique_lock lock(mutex);
      if (has_queued_work()) continue;
      if (is_stopping) return false;
      wait_for_work(lock, -1);
    }
    update_health({});
    return true;
  }

  // Both require the lock on `mutex`.
  [[nodiscard]] bool has_queued_work() const {
    return !posted_functions.empty() || !reads.empty() || !queries.empty() || !transactions.empty();
  }
  void wait_for_work(std::unique_lock<std::mutex>& lock, int notification_socket) {
    is_waiting = true;
    lock.unlock();
    wakeup_event.wait(notification_socket, idle_timeout);
    lock.lock();
    is_waiting = false;
  }

  template <class Item>
  void enqueue_item(std::vector<Item>& queue, Item item) {
    std::unique_lock lock(mutex);
    if (is_stopping) return;
    queue.push_back(std::move(item));
    if (!std::exchange(is_waiting, false)) return;
    lock.unlock();
    wakeup_event.notify();
  }

  template <class Item>
  std::vector<Item> drain_queue(std::vector<Item>& queue) {
    const std::lock_guard lock(mutex);
    return std::exchange(queue, {});
  }

  void publish_changes(const ChangeBatch& batch) {
    for (auto& listener : drain_queue(new_listeners)) listeners.push_back(std::move(listener));
    for (const auto& listener : listeners) listener(batch);
  }

  void report_corrupt_row(std::string_view id) {
    if (logged_corrupt_ids.size() < max_logged_corrupt_rows &&
        logged_corrupt_ids.emplace(id).second) {
      log(fmt::format("ledger: row {} was changed from outside, and will not be used", id));
    }
    const std::lock_guard lock(mutex);
    ++health.corrupt_read_count;
  }

  // An empty `error_message` means that the database is available.
  void update_health(std::string error_message, std::size_t committed_count = 0) {
    const bool available = error_message.empty();
    if (is_available.exchange(available) != available) {
      log(available ? "ledger: available again" : "ledger: unavailable: " + error_message);
    }
    const std::lock_guard lock(mutex);
    health.available = available;
    health.error_message = std::move(error_message);
    health.commit_count += committed_count > 0 ? 1 : 0;
    health.transaction_count += committed_count;
  }

  // Returns false if `operation` threw a StoreFailure or std::bad_alloc.
  template <class Operation>
  bool try_store_operation(Operation operation,
                           const std::function<void(const Error&)>& on_error = {}) {
    flush_callback();
    try {
      operation();
      return true;
    } catch (const std::bad_alloc&) {
      row_cache.clear();  // it may hold a part of a commit
      if (on_error) on_error(Error{"out of memory"});
      return false;
    } catch (const StoreFailure& failure) {
      const Error error{failure.what()};
      committer->require_storage_check();
      update_health(error.message);
      if (on_error) on_error(error);
      // Operations that were queued during a timeout cannot wait for a second one.
      if (failure.timed_out) fail_queued_operations(error);
      return false;
    }
  }

  void fail_queued_operations(const Error& error) {
    run_posted_functions();  // they may queue operations
    for (auto& read : drain_queue(reads)) read.on_complete(std::unexpected(error));
    for (auto& query : std::exchange(active_queries, {})) query.on_error(error);
    for (auto& query : drain_queue(queries)) query.on_error(error);
    for (auto& pending : drain_queue(transactions))
      committer->enqueue_transaction(std::move(pending));
    committer->fail_all();
  }

  // Each of the following five steps returns whether it did any work.

  bool run_posted_functions() {
    auto functions = drain_queue(posted_functions);
    for (auto& function : functions) function();
    return !functions.empty();
  }

  bool receive_changes() {
    ChangeBatch batch;
    try_store_operation([&] { batch = store->poll_changes(); });
    if (!batch.has_gap && batch.changes.empty()) return false;
    committer->invalidate_counters();
    publish_changes(batch);
    return true;
  }

  bool execute_reads() {
    auto batch = drain_queue(reads);
    if (batch.empty()) return false;
    std::vector<Lookup> lookups;
    lookups.reserve(batch.size());
    for (auto& read : batch) std::ranges::move(read.lookups, std::back_inserter(lookups));
    std::vector<LookupResult> results;
    const auto on_error = [&](const Error& error) {
      for (auto& read : batch) read.on_complete(std::unexpected(error));
    };
    if (!try_store_operation([&] { results = reader->find_rows(lookups); }, on_error)) return true;
    auto next = std::make_move_iterator(results.begin());
    for (auto& read : batch) {
      const auto first = std::exchange(next, next + std::ssize(read.lookups));
      read.on_complete(std::vector<LookupResult>(first, next));
    }
    return true;
  }

  bool execute_queries() {
    std::ranges::move(drain_queue(queries), std::back_inserter(active_queries));
    const bool has_queries = !active_queries.empty();
    while (!active_queries.empty()) {
      const auto query = std::move(active_queries.front());
      active_queries.pop_front();
      try_store_operation([&] { query.execute(*reader); }, query.on_error);
    }
    return has_queries;
  }

  bool commit_transactions() {
    for (auto& pending : drain_queue(transactions))
      committer->enqueue_transaction(std::move(pending));
    if (committer->is_idle()) return false;
    const auto commit_batch = [&] {
      if (const auto count = committer->commit_batch(); count > 0) update_health({}, count);
    };
    try_store_operation(commit_batch, [&](const Error&) { committer->fail_all(); });
    return true;
  }

  // Only a successful write shows that the database has recovered. Returns true if it has.
  bool probe_recovery() {
    if (is_available) return false;
    const auto now = store->get_time();
    if (std::chrono::abs(now - last_probe_time) < recovery_probe_interval) return false;
    last_probe_time = now;
    return try_store_operation([&] {
      committer->resolve_in_doubt_commit();
      store->probe_disk_space();
      update_health({});
    });
  }

  bool run_once() {
    bool did_work = run_posted_functions();
    did_work |= receive_changes();
    did_work |= execute_reads();
    did_work |= execute_queries();
    return commit_transactions() || probe_recovery() || did_work;
  }

  void run_until_stopped() {
    for (;;) {
      try {
        run_once();
        flush_callback();
      } catch (const std::bad_alloc&) {
        std::fputs("out of memory on the ledger's thread\n", stderr);  // log() would allocate
      }
      std::unique_lock lock(mutex);
      if (has_queued_work() || !committer->is_idle()) continue;
      if (is_stopping) break;
      if (!store->has_pending_changes()) wait_for_work(lock, store->get_notification_socket());
    }
    committer->fail_all(true);
    flush_callback();
  }

  const Log log;
  const WakeupEvent wakeup_event;
  std::atomic<bool> is_available = true;

  // Other threads may use these, and `committer`, once `is_open` is true.
  std::atomic<bool> is_open = false;
  std::unique_ptr<Store> store;
  std::optional<Hmac> root_hmac;

  // Used only by the ledger thread.
  std::optional<Codec> codec;
  RowCache row_cache;
  std::optional<Committer> committer;
  std::optional<Reader> reader;
  std::vector<Listener> listeners;
  std::deque<QueuedQuery> active_queries;
  std::set<std::string, std::less<>> logged_corrupt_ids;
  Time last_probe_time;
  std::function<void()> flush_callback = [] {};

  std::mutex mutex;  // guards the members below
  std::vector<std::move_only_function<void()>> posted_functions;
  std::vector<QueuedRead> reads;
  std::vector<QueuedQuery> queries;
  std::vector<PendingTransaction> transactions;
  std::vector<Listener> new_listeners;
  Health health;
  bool is_waiting = false, is_stopping = false;

  std::thread thread;
};

Ledger::Ledger(std::unique_ptr<State> state) : state_(std::move(state)) {}

Ledger::~Ledger() { stop(); }

Expected<std::unique_ptr<Ledger>> Ledger::open(const Settings& settings, Log log) {
  return catch_store_failure([&]() -> Expected<std::unique_ptr<Ledger>> {
    auto state = std::make_unique<State>(std::move(log));
    if (!settings.postgres_url.empty() && postgres::is_server_down(settings.postgres_url)) {
      state->update_health("PostgreSQL is not accepting connections; starting without it");
    } else {
      auto unlocked = open_unlocked_store(settings, state->log);
      if (!unlocked) return std::unexpected(unlocked.error());
      state->attach_store(std::move(*unlocked));
    }
    state->thread = std::thread([&state = *state, settings] {
      if (state.wait_for_database(settings)) state.run_until_stopped();
    });
    ::pthread_setname_np(state->thread.native_handle(), "ledger");
    return std::unique_ptr<Ledger>(new Ledger(std::move(state)));
  });
}

Expected<std::unique_ptr<Ledger>> Ledger::open_without_thread(std::unique_ptr<Store> store,
                                                              std::string_view key) {
  return catch_store_failure([&]() -> Expected<std::unique_ptr<Ledger>> {
    const auto keyring = unlock_keyring(*store, key);
    if (!keyring) return std::unexpected(keyring.error());
    auto state = std::make_unique<State>(nullptr);
    state->attach_store({std::move(store), *keyring});
    return std::unique_ptr<Ledger>(new Ledger(std::move(state)));
  });
}

bool Ledger::run_once() { return state_->run_once(); }

void Ledger::stop() {
  {
    const std::lock_guard lock(state_->mutex);
    state_->is_stopping = true;
  }
  state_->wakeup_event.notify();
  if (state_->thread.joinable()) state_->thread.join();
}

void Ledger::post(std::move_only_function<void()> function) {
  state_->enqueue_item(state_->posted_functions, std::move(function));
}

void Ledger::set_flush_callback(std::function<void()> flush) {
  post([this, flush = std::move(flush)] { state_->flush_callback = flush; });
}

void Ledger::commit_transaction(Transaction transaction,
                                std::function<void(CommitResult)> on_complete) {
  state_->enqueue_item(
      state_->transactions,
      PendingTransaction(std::move(transaction), std::move(on_complete), get_restore_time()));
}

void Ledger::read_rows(std::vector<Lookup> lookups,
                       Callback<std::vector<LookupResult>> on_complete) {
  state_->enqueue_item(state_->reads, QueuedRead{std::move(lookups), std::move(on_complete)});
}

void Ledger::scan_index(Query query, Callback<Page> on_complete) {
  auto execute = [query = std::move(query)](Reader& reader) { return reader.scan_index(query); };
  state_->enqueue_item(state_->queries, QueuedQuery(std::move(execute), std::move(on_complete)));
}

void Ledger::read_counter(std::string counter, Callback<std::int64_t> on_complete) {
  auto execute = [name = std::move(counter)](Reader& reader) { return reader.read_counter(name); };
  state_->enqueue_item(state_->queries, QueuedQuery(std::move(execute), std::move(on_complete)));
}

void Ledger::read_events(std::string subject, Callback<std::vector<Event>> on_complete) {
  auto execute = [id = std::move(subject)](Reader& reader) { return reader.read_events(id); };
  state_->enqueue_item(state_->queries, QueuedQuery(std::move(execute), std::move(on_complete)));
}

void Ledger::subscribe_to_changes(std::function<void(const ChangeBatch&)> listener) {
  state_->enqueue_item(state_->new_listeners, std::move(listener));
}

Time Ledger::get_time() const {
  return is_open() ? state_->store->get_time()
                   : std::chrono::floor<Duration>(std::chrono::system_clock::now());
}

Time Ledger::get_restore_time() const {
  return is_open() ? state_->committer->get_restore_time() : Time{};
}

Health Ledger::get_health() const {
  const std::lock_guard lock(state_->mutex);
  Health health = state_->health;
  if (is_open()) health.conflict_count = state_->committer->get_conflict_count();
  return health;
}

bool Ledger::is_available() const { return state_->is_available; }

bool Ledger::is_shared() const { return !is_open() || state_->store->is_shared(); }

bool Ledger::is_open() const { return state_->is_open; }

std::string Ledger::derive_key(std::string_view purpose) const {
  return (*state_->root_hmac)({"purpose:", purpose});
}

}  // namespace holdpoint::ledger
