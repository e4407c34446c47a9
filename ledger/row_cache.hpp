#pragma once

#include <array>
#include <optional>
#include <string>
#include <unordered_map>

#include "ledger/store.hpp"

namespace holdpoint::ledger {

// The rows that this process committed most recently, with their small blobs, so that the next
// step of an approval needs no fetch. It must be cleared when another connection has written.
class RowCache {
 public:
  // Must be called for every committed write, in order. `after` is null for a removal.
  void record_write(RowKey row_key, const Write& write, const RowPtr& after);
  // Both return nullopt unless the row and all of `slots` are cached.
  [[nodiscard]] std::optional<LookupResult> find_by_row_key(RowKey row_key,
                                                            std::span<const Slot> slots) const;
  [[nodiscard]] std::optional<LookupResult> find_by_unique_key(const std::string& key,
                                                               std::span<const Slot> slots) const;
  void clear() { young_ = old_ = {}; }

 private:
  struct Entry {
    RowPtr row;
    // Null if the row has no such blob; nullopt if that is unknown.
    std::array<std::optional<SharedBytes>, all_slots.size()> blobs;
  };
  // A full young generation replaces the old one, so a key's latest owner is evicted last.
  struct Generation {
    std::unordered_map<RowKey, Entry> rows;
    std::unordered_map<std::string, RowKey> key_owners;
    std::size_t byte_count = 0;
  };

  Generation young_, old_;
};

}  // namespace holdpoint::ledger
