#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "ledger/committer.hpp"

namespace holdpoint::ledger {

// Executes reads against the row cache and the store, and authenticates every stored value.
class Reader {
 public:
  using CorruptRowCallback = std::function<void(std::string_view id)>;
  Reader(Store& store, Codec& codec, RowCache& row_cache, const Committer& committer,
         CorruptRowCallback on_corrupt_row)
      : store_(store),
        codec_(codec),
        row_cache_(row_cache),
        committer_(committer),
        on_corrupt_row_(std::move(on_corrupt_row)) {}

  std::vector<LookupResult> find_rows(std::span<const Lookup> lookups);
  Page scan_index(const Query& query);
  std::int64_t read_counter(const std::string& counter);
  std::vector<Event> read_events(const std::string& subject);

 private:
  struct RowRequest {
    RowKey row_key = 0;
    const std::string* unique_key = nullptr;  // if set, used instead of `row_key`
    std::span<const Slot> slots;
  };

  std::vector<LookupResult> load_rows(std::span<const RowRequest> requests);
  std::vector<IndexPosition> scan_positions(const Query& query, IndexPosition after,
                                            std::size_t limit);

  Store& store_;
  Codec& codec_;
  RowCache& row_cache_;
  const Committer& committer_;
  CorruptRowCallback on_corrupt_row_;
};

}  // namespace holdpoint::ledger
