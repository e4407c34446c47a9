#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "ledger/codec.hpp"
#include "ledger/store.hpp"

namespace holdpoint::ledger {

// A validated transaction that has not been committed yet.
struct PendingTransaction {
  PendingTransaction(Transaction requested, std::function<void(CommitResult)> callback,
                     Time restore_time);

  // Returns the new version of the written row, or its last version for a removal.
  [[nodiscard]] const Row& get_row(std::size_t write_index) const;

  Transaction transaction;                        // each write's `after` is moved to `rows`
  std::vector<RowPtr> rows;                       // null for a removal
  std::vector<RowKey> row_keys;                   // one for each write
  std::function<void(CommitResult)> on_complete;  // empty once it has been called
};

// Turns transactions into a Batch: computes index changes, encrypts values and links events.
class BatchBuilder {
 public:
  BatchBuilder(Codec& codec, ChainHead head) : codec_(codec), head_(std::move(head)) {}

  void add_transaction(const PendingTransaction& pending);
  [[nodiscard]] const ChainHead& get_head() const { return head_; }
  Batch build_batch(std::int64_t batch_sequence);

 private:
  void add_mutable_row(const Write& write, const RowPtr& after, RowKey row_key);
  void add_call(const Write& write, const Row& after, RowKey row_key);
  void add_index_changes(const Write& write, const Row& after, RowKey row_key);
  void add_event(const PendingTransaction& pending, const Event& event,
                 std::span<Batch::Transition> transitions);

  Codec& codec_;
  ChainHead head_;
  Batch batch_;
  std::map<std::int64_t, std::int64_t> counter_deltas_;
};

// Visits each distinct element of `items` that is not in `excluded`.
template <class Item, class Visit>
void for_each_difference(const std::vector<Item>& items, const std::vector<Item>& excluded,
                         Visit visit) {
  for (auto item = items.begin(); item != items.end(); ++item) {
    if (std::ranges::contains(excluded, *item)) continue;
    if (std::find(items.begin(), item, *item) == item) visit(*item);
  }
}

inline const Row& get_row_or_empty(const RowPtr& row) {
  static const Row empty_row;
  return row ? *row : empty_row;
}

}  // namespace holdpoint::ledger
