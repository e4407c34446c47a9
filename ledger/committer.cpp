#include "ledger/committer.hpp"

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>
#include <map>
#include <ranges>
#include <utility>

namespace holdpoint::ledger {
namespace {

constexpr std::size_t max_batch_transactions = 512, max_batch_bytes = std::size_t{8} << 20U;
// Transactions over `max_small_bytes` fill only `max_large_bytes` of a batch, so that small ones
// overtake a backlog of large ones.
constexpr std::size_t max_small_bytes = std::size_t{64} << 10U;
constexpr std::size_t max_large_bytes = std::size_t{1} << 20U;
constexpr std::size_t max_cached_counters = 1024;
// Allows for other replicas' commits whose notifications have not arrived yet.
constexpr std::int64_t counter_limit_margin = 256;

std::size_t count_payload_bytes(const PendingTransaction& pending) {
  std::size_t byte_count = 0;
  for (const auto& row : pending.rows)
    byte_count += row ? row->header.size() + row->data.size() : 0;
  for (const auto& write : pending.transaction.writes) {
    for (const auto& blob : write.put) byte_count += blob.bytes->size();
  }
  return byte_count;
}

// The rows that some transactions write and the unique keys that they add.
class WriteSet {
 public:
  bool has_overlap(const PendingTransaction& pending) {
    bool is_found = false;
    visit_writes(pending, [&](auto& set, auto item) { is_found |= set.contains(item); });
    return is_found;
  }
  void add_transaction(const PendingTransaction& pending) {
    visit_writes(pending, [](auto& set, auto item) { set.insert(item); });
  }

 private:
  void visit_writes(const PendingTransaction& pending, const auto& visit) {
    for (std::size_t i = 0; i < pending.rows.size(); ++i) {
      visit(row_keys_, pending.row_keys[i]);
      for_each_difference(get_row_or_empty(pending.rows[i]).keys,
                          get_row_or_empty(pending.transaction.writes[i].before).keys,
                          [&](std::string_view key) { visit(unique_keys_, key); });
    }
  }
  boost::unordered_flat_set<RowKey> row_keys_;
  boost::unordered_flat_set<std::string_view, std::hash<std::string_view>> unique_keys_;
};

void complete_transaction(PendingTransaction& pending, CommitResult result) {
  if (pending.on_complete) std::exchange(pending.on_complete, nullptr)(std::move(result));
}

}  // namespace

Committer::Committer(Store& store, Codec& codec, RowCache& row_cache, std::string keyring,
                     Callbacks callbacks)
    : store_(store),
      codec_(codec),
      row_cache_(row_cache),
      keyring_(std::move(keyring)),
      callbacks_(std::move(callbacks)) {}

void Committer::check_keyring() {
  if (store_.read_keyring() == keyring_) return;
  throw StoreFailure("the ledger's key has changed: restart with the new key");
}

Time Committer::detect_restore(bool is_chain_lost) {
  const Time known_time = restore_time_;
  for (;;) {
    const auto [stored_time, is_restored] = store_.read_storage_state();
    // A lost chain is evidence of a restore, unless another replica closed it by recording one.
    if (!is_restored && (is_chain_lost ? stored_time > known_time : stored_time >= known_time)) {
      return stored_time;
    }
    store_.record_restore(
        stored_time, std::max(store_.get_time(), std::max(stored_time, known_time) + Duration(1)));
    callbacks_.log(
        "ledger: the database was restored or copied, and may lack later decisions and sends");
  }
}

void Committer::begin_chain() {
  for (;; check_keyring()) {
    const auto chains = store_.read_chains();
    const ChainHead head{.chain = chains.empty() ? 1 : chains.back().number + 1};
    if (!store_.add_chain({head.chain, 0, codec_.encrypt_head(head)}, keyring_)) continue;
    head_ = head;
    batch_sequence_ = 0;
    return;
  }
}

void Committer::check_storage(bool is_chain_lost) {
  check_keyring();
  const Time restore_time = detect_restore(is_chain_lost);
  const bool is_new_restore = restore_time != restore_time_.load();
  if (is_chain_lost || is_new_restore || head_.chain == 0) begin_chain();
  needs_storage_check_ = false;
  if (!is_new_restore) return;
  restore_time_ = restore_time;
  row_cache_.clear();
  invalidate_counters();
  callbacks_.publish_changes({.has_gap = true});
}

void Committer::reject_if(CommitStatus status,
                          const std::function<bool(const PendingTransaction&)>& predicate) {
  for (auto& pending : batch_) {
    if (!predicate(pending)) continue;
    if (status == CommitStatus::conflict) ++conflict_count_;
    complete_transaction(pending, {status});
  }
  std::erase_if(batch_, [](const PendingTransaction& pending) { return !pending.on_complete; });
}

void Committer::fill_batch() {
  batch_.reserve(std::min(queue_.size(), max_batch_transactions));
  WriteSet write_set;
  std::vector<PendingTransaction> deferred;
  std::size_t byte_count = 0, large_byte_count = 0;
  while (!queue_.empty() && batch_.size() < max_batch_transactions &&
         byte_count < max_batch_bytes) {
    auto& next = queue_.front();
    const std::size_t payload_bytes = count_payload_bytes(next);
    const bool is_large = payload_bytes > max_small_bytes;
    const bool has_overlap = write_set.has_overlap(next);
    if (!has_overlap) write_set.add_transaction(next);
    if (has_overlap || (is_large && large_byte_count >= max_large_bytes)) {
      deferred.push_back(std::move(next));
    } else {
      byte_count += payload_bytes;
      if (is_large) large_byte_count += payload_bytes;
      batch_.push_back(std::move(next));
    }
    queue_.pop_front();
  }
  queue_.insert(queue_.begin(), std::make_move_iterator(deferred.begin()),
                std::make_move_iterator(deferred.end()));
}

// Reads the counters that the batch limits, unless a cached upper bound is far below the limit.
void Committer::load_counters() {
  if (counter_bounds_.size() > max_cached_counters) counter_bounds_.clear();
  std::map<std::string_view, std::int64_t> hashes_by_name;
  for (const auto& pending : batch_) {
    for (const auto& [name, max_count] : pending.transaction.counter_limits) {
      const auto bound = counter_bounds_.find(name);
      if (bound == counter_bounds_.end() ||
          bound->second + std::ssize(batch_) + counter_limit_margin >= max_count) {
        hashes_by_name.try_emplace(name, codec_.hash_name(name));
      }
    }
  }
  if (hashes_by_name.empty()) return;
  const auto counts =
      store_.read_counters(std::ranges::to<std::vector>(std::views::values(hashes_by_name)));
  for (auto count = counts.begin(); const auto name : std::views::keys(hashes_by_name)) {
    counter_bounds_[std::string(name)] = *count++;
  }
}

void Committer::apply_counter_limits() {
  load_counters();
  reject_if(CommitStatus::limit_exceeded, [&](const PendingTransaction& pending) {
    for (const auto& limit : pending.transaction.counter_limits) {
      if (counter_bounds_[limit.counter] >= limit.max_count) return true;
    }
    for (std::size_t i = 0; i < pending.rows.size(); ++i) {
      for_each_difference(get_row_or_empty(pending.rows[i]).counters,
                          get_row_or_empty(pending.transaction.writes[i].before).counters,
                          [&](const std::string& name) {
                            const auto bound = counter_bounds_.find(name);
                            if (bound != counter_bounds_.end()) ++bound->second;
                          });
    }
    return false;
  });
}

// The version that such a write replaces may not exist in the restored database, or may have
// other content. Inserting the next version would not detect that.
void Committer::reject_rows_from_before_restore() {
  reject_if(CommitStatus::conflict, [&](const PendingTransaction& pending) {
    for (std::size_t i = 0; i < pending.rows.size(); ++i) {
      if (pending.get_row(i).restore_time != restore_time_.load()) return true;
    }
    return false;
  });
}

// Encryption copies every payload. If an allocation fails, rejects the largest transaction and
// returns nullopt.
std::optional<Batch> Committer::build_batch() {
  try {
    BatchBuilder builder(codec_, head_);
    for (const auto& pending : batch_) builder.add_transaction(pending);
    head_after_batch_ = builder.get_head();
    return builder.build_batch(batch_sequence_ + 1);
  } catch (const std::bad_alloc&) {
    const auto* const largest = &*std::ranges::max_element(batch_, {}, count_payload_bytes);
    reject_if(CommitStatus::unavailable,
              [largest](const PendingTransaction& pending) { return &pending == largest; });
    return std::nullopt;
  }
}

void Committer::complete_batch() {
  head_ = head_after_batch_;
  ++batch_sequence_;
  auto committed = std::exchange(batch_, {});
  ChangeBatch change_batch;
  change_batch.changes.reserve(committed.size());
  WriteSet write_set;
  for (const auto& pending : committed) {
    if (!queue_.empty()) write_set.add_transaction(pending);
    for (std::size_t i = 0; i < pending.rows.size(); ++i) {
      const RowPtr& after = pending.rows[i];
      row_cache_.record_write(pending.row_keys[i], pending.transaction.writes[i], after);
      const Row& row = pending.get_row(i);
      change_batch.changes.push_back({row.kind, row.id, get_row_or_empty(after).version, after});
    }
  }
  // Queued writes to the same rows are now stale, and would roll back the next batch.
  std::vector<PendingTransaction> stale;
  for (auto& pending : std::exchange(queue_, {})) {
    if (write_set.has_overlap(pending)) {
      stale.push_back(std::move(pending));
    } else {
      queue_.push_back(std::move(pending));
    }
  }
  conflict_count_ += stale.size();
  if (!change_batch.changes.empty()) callbacks_.publish_changes(change_batch);
  for (auto& pending : committed) {
    complete_transaction(pending, {CommitStatus::committed, std::move(pending.rows)});
  }
  for (auto& pending : stale) complete_transaction(pending, {CommitStatus::conflict});
  callbacks_.flush();
  store_.publish_changes({head_.chain, batch_sequence_}, change_batch.changes);
}

std::size_t Committer::commit_batch() {
  if (is_in_doubt_) resolve_in_doubt_commit();
  if (needs_storage_check_) check_storage();
  fill_batch();
  reject_rows_from_before_restore();
  apply_counter_limits();
  while (!batch_.empty()) {
    const auto transaction_count = batch_.size();
    auto encrypted_batch = build_batch();
    if (!encrypted_batch) continue;
    CommitConflicts conflicts;
    try {
      conflicts = store_.commit_batch(*std::exchange(encrypted_batch, std::nullopt));
    } catch (const std::bad_alloc&) {
      // The allocation may have failed before or after the database committed.
      row_cache_.clear();
      return resolve_in_doubt_commit() ? transaction_count : 0;
    } catch (const StoreFailure& failure) {
      is_in_doubt_ = failure.in_doubt;
      row_cache_.clear();
      if (!failure.in_doubt || failure.timed_out) throw;
      return resolve_in_doubt_commit() ? transaction_count : 0;
    }
    if (conflicts.is_chain_lost) {
      check_storage(true);
      reject_rows_from_before_restore();
    } else if (!conflicts.row_keys.empty()) {
      reject_if(CommitStatus::conflict, [&](const PendingTransaction& pending) {
        return std::ranges::find_first_of(pending.row_keys, conflicts.row_keys) !=
               pending.row_keys.end();
      });
    } else {
      complete_batch();
      return transaction_count;
    }
  }
  return 0;
}

bool Committer::resolve_in_doubt_commit() {
  is_in_doubt_ = needs_storage_check_ = true;
  const auto stored_sequence = store_.fence(head_.chain, batch_sequence_);
  const bool is_committed = stored_sequence == batch_sequence_ + 1;
  const bool is_fenced = stored_sequence == batch_sequence_ + 2;
  if (is_fenced) batch_sequence_ = stored_sequence;
  is_in_doubt_ = false;
  if (is_committed) {
    complete_batch();
  } else {
    reject_if(CommitStatus::unavailable, [](const PendingTransaction&) { return true; });
  }
  check_storage(!is_committed && !is_fenced);
  return is_committed;
}

void Committer::fail_all(bool is_stopping) {
  for (auto& pending : batch_) {
    if (is_stopping || !is_in_doubt_ || !pending.transaction.await_resolution) {
      complete_transaction(pending, {CommitStatus::unavailable});
    }
  }
  if (!is_in_doubt_) batch_.clear();
  for (auto& pending : std::exchange(queue_, {})) {
    complete_transaction(pending, {CommitStatus::unavailable});
  }
}

}  // namespace holdpoint::ledger
