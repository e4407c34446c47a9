#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ledger/batch_builder.hpp"
#include "ledger/codec.hpp"
#include "ledger/row_cache.hpp"
#include "ledger/store.hpp"

namespace holdpoint::ledger {

// Group commit, as the only writer of one audit chain. If the store reports conflicts, those
// transactions fail and the rest of the batch is retried.
class Committer {
 public:
  struct Callbacks {
    std::function<void(const ChangeBatch&)> publish_changes;
    Ledger::Log log;
    std::function<void()> flush;  // see Ledger::set_flush_callback()
  };
  Committer(Store& store, Codec& codec, RowCache& row_cache, std::string keyring,
            Callbacks callbacks);

  // Detects a restore, and begins a new chain if there is none or it can no longer be extended.
  // Must be called before the first commit.
  void check_storage(bool is_chain_lost = false);

  void enqueue_transaction(PendingTransaction pending) { queue_.push_back(std::move(pending)); }
  [[nodiscard]] bool is_idle() const { return queue_.empty(); }

  // Commits one batch and returns its transaction count. After a StoreFailure, call fail_all().
  std::size_t commit_batch();
  // Determines whether the batch in doubt was committed, completes it, and returns the answer.
  // Without such a batch it only proves that the store accepts writes.
  bool resolve_in_doubt_commit();
  // Completes every transaction as unavailable. Unless `is_stopping`, an in-doubt transaction
  // with `await_resolution` keeps waiting.
  void fail_all(bool is_stopping = false);
  // After any StoreFailure the next connection may reach a restored database.
  void require_storage_check() { needs_storage_check_ = true; }
  // Must be called when another replica has committed.
  void invalidate_counters() { counter_bounds_.clear(); }

  [[nodiscard]] Time get_restore_time() const { return restore_time_; }               // thread-safe
  [[nodiscard]] std::uint64_t get_conflict_count() const { return conflict_count_; }  // thread-safe

 private:
  Time detect_restore(bool is_chain_lost);
  void check_keyring();
  void begin_chain();
  void fill_batch();
  void load_counters();
  void apply_counter_limits();
  void reject_rows_from_before_restore();
  std::optional<Batch> build_batch();
  void complete_batch();
  void reject_if(CommitStatus status,
                 const std::function<bool(const PendingTransaction&)>& predicate);

  Store& store_;
  Codec& codec_;
  RowCache& row_cache_;
  std::string keyring_;
  Callbacks callbacks_;
  ChainHead head_;
  std::int64_t batch_sequence_ = 0;
  std::atomic<Time> restore_time_;
  std::atomic<std::uint64_t> conflict_count_ = 0;

  std::deque<PendingTransaction> queue_;
  std::vector<PendingTransaction> batch_;  // no two write the same row or add the same key
  ChainHead head_after_batch_;
  // By name: the last value read, plus this replica's increments since.
  std::unordered_map<std::string, std::int64_t> counter_bounds_;
  bool is_in_doubt_ = false;  // the stored sequence may differ from `batch_sequence_`
  bool needs_storage_check_ = false;
};

}  // namespace holdpoint::ledger
