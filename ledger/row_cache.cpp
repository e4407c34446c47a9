#include "ledger/row_cache.hpp"

#include <algorithm>
#include <utility>

#include "ledger/batch_builder.hpp"

namespace holdpoint::ledger {
namespace {

// Every write counts towards the size of a generation, even one that replaces a cached row.
constexpr std::size_t max_generation_bytes = std::size_t{2} << 20U, write_overhead_bytes = 256;
constexpr std::size_t max_cached_blob_bytes = std::size_t{16} << 10U;

template <class Map>
const Map::mapped_type* find_in_generations(const Map& young, const Map& old,
                                            const typename Map::key_type& key) {
  for (const Map* map : {&young, &old}) {
    if (const auto entry = map->find(key); entry != map->end()) return &entry->second;
  }
  return nullptr;
}

}  // namespace

void RowCache::record_write(RowKey row_key, const Write& write, const RowPtr& after) {
  if (!after) {
    young_.rows.erase(row_key);
    old_.rows.erase(row_key);
    return;
  }
  if (young_.byte_count > max_generation_bytes) old_ = std::exchange(young_, {});
  const auto [iterator, is_new] = young_.rows.try_emplace(row_key);
  Entry& entry = iterator->second;
  if (is_new && write.before) {
    if (auto node = old_.rows.extract(row_key)) entry = std::move(node.mapped());
  }
  if (!write.before) entry.blobs.fill(SharedBytes());
  entry.row = after;
  for (const Slot slot : write.erase) entry.blobs.at(to_index(slot)) = SharedBytes();
  for (const auto& [slot, bytes] : write.put) {
    auto& blob = entry.blobs.at(to_index(slot));
    blob = bytes;
    if (bytes->size() > max_cached_blob_bytes) blob.reset();
  }
  young_.byte_count += write_overhead_bytes + after->header.size() + after->data.size();
  if (is_new || !write.put.empty()) {
    for (const auto& blob : entry.blobs) young_.byte_count += blob && *blob ? (*blob)->size() : 0;
  }
  for_each_difference(after->keys, get_row_or_empty(write.before).keys,
                      [&](const std::string& key) { young_.key_owners[key] = row_key; });
}

std::optional<LookupResult> RowCache::find_by_row_key(RowKey row_key,
                                                      std::span<const Slot> slots) const {
  const Entry* const entry = find_in_generations(young_.rows, old_.rows, row_key);
  if (entry == nullptr) return std::nullopt;
  LookupResult result{.row = entry->row, .id = entry->row->id};
  for (const Slot slot : slots) {
    const auto& blob = entry->blobs.at(to_index(slot));
    if (!blob) return std::nullopt;
    result.blobs.at(to_index(slot)) = *blob;
  }
  return result;
}

std::optional<LookupResult> RowCache::find_by_unique_key(const std::string& key,
                                                         std::span<const Slot> slots) const {
  const RowKey* const owner = find_in_generations(young_.key_owners, old_.key_owners, key);
  auto result = owner != nullptr ? find_by_row_key(*owner, slots) : std::nullopt;
  if (result && !std::ranges::contains(result->row->keys, key)) return std::nullopt;
  return result;
}

}  // namespace holdpoint::ledger
