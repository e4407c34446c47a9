#include "ledger/reader.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>

namespace holdpoint::ledger {
namespace {

constexpr std::size_t max_skipped_rows = 2000, max_fetch_size = 256;
constexpr std::int64_t max_events_per_type = 1000;
using Int64Limits = std::numeric_limits<std::int64_t>;

// Index entries are not authenticated, so each is checked against its row.
bool has_index_entry(const Row& row, const Query& query, std::int64_t rank) {
  if (row.kind != query.kind) return false;
  if (query.due_by) return row.due == Time(Duration(rank));
  return std::ranges::any_of(row.index_entries, [&](const IndexEntry& entry) {
    return entry.rank == rank && std::ranges::contains(query.indexes, entry.index);
  });
}

}  // namespace

std::vector<LookupResult> Reader::load_rows(std::span<const RowRequest> requests) {
  std::vector<LookupResult> results(requests.size());
  bool has_cache_hit = false;
  for (auto result = results.begin(); const auto& [row_key, unique_key, slots] : requests) {
    auto cached = unique_key != nullptr ? row_cache_.find_by_unique_key(*unique_key, slots)
                                        : row_cache_.find_by_row_key(row_key, slots);
    if (cached) *result = std::move(*cached);
    has_cache_hit |= cached.has_value();
    ++result;
  }
  if (has_cache_hit && !store_.has_no_external_writes()) {
    row_cache_.clear();
    std::ranges::fill(results, LookupResult{});
  }

  std::vector<FetchRequest> fetches;
  std::vector<std::size_t> result_indexes;  // one for each fetch
  // Identical requests for blobs share one fetch, and so one copy of each blob.
  std::map<std::tuple<RowKey, std::string, std::int64_t>, std::size_t> first_indexes;
  std::vector<std::pair<std::size_t, std::size_t>> duplicates;  // an index, and its first index
  for (std::size_t i = 0; i < requests.size(); ++i) {
    if (results[i].row) continue;
    FetchRequest fetch{requests[i].row_key};
    if (requests[i].unique_key != nullptr)
      fetch.key_hash = codec_.hash_key(*requests[i].unique_key);
    for (const Slot slot : requests[i].slots) fetch.slot_mask |= to_bit(slot);
    if (fetch.slot_mask != 0) {
      const auto [first, is_new] =
          first_indexes.try_emplace({fetch.row_key, fetch.key_hash, fetch.slot_mask}, i);
      if (!is_new) {
        duplicates.emplace_back(i, first->second);
        continue;
      }
    }
    result_indexes.push_back(i);
    fetches.push_back(std::move(fetch));
  }
  if (fetches.empty()) return results;
  for (auto index = result_indexes.begin(); auto& stored : store_.fetch_rows(fetches)) {
    const std::string* const unique_key = requests[*index].unique_key;
    auto& result = results[*index++];
    result = codec_.decrypt_row(std::move(stored), committer_.get_restore_time());
    if (result.row && unique_key != nullptr &&
        !std::ranges::contains(result.row->keys, *unique_key)) {
      result = {.corrupt = true, .id = result.id};
    }
    if (result.corrupt) on_corrupt_row_(result.id);
  }
  for (const auto& [index, first_index] : duplicates) results[index] = results[first_index];
  return results;
}

std::vector<LookupResult> Reader::find_rows(std::span<const Lookup> lookups) {
  std::vector<RowRequest> requests;
  requests.reserve(lookups.size());
  for (const auto& lookup : lookups) {
    requests.push_back(lookup.id.empty() ? RowRequest{0, &lookup.key, lookup.blobs}
                                         : RowRequest{to_row_key(lookup.id), {}, lookup.blobs});
  }
  auto results = load_rows(requests);
  for (std::size_t i = 0; i < lookups.size(); ++i) {
    // A row key covers only part of an id.
    const RowPtr& row = results[i].row;
    if (row &&
        (row->kind != lookups[i].kind || (!lookups[i].id.empty() && row->id != lookups[i].id))) {
      results[i] = {};
    }
  }
  return results;
}

std::vector<IndexPosition> Reader::scan_positions(const Query& query, IndexPosition after,
                                                  std::size_t limit) {
  std::vector<std::int64_t> index_hashes;
  if (query.due_by) index_hashes.push_back(codec_.hash_due_index(query.kind));
  for (const auto& index : query.indexes) index_hashes.push_back(codec_.hash_name(index));
  const auto max_rank = query.due_by.value_or(Time::max()).time_since_epoch().count();
  auto positions =
      store_.scan_index(index_hashes, after, max_rank, static_cast<std::int64_t>(limit));
  std::ranges::sort(positions);
  positions.erase(std::unique(positions.begin(), positions.end()), positions.end());
  positions.resize(std::min(positions.size(), limit));
  return positions;
}

Page Reader::scan_index(const Query& query) {
  IndexPosition position{query.after ? query.after->rank : Int64Limits::min(), Int64Limits::min()};
  if (query.after && !query.after->id.empty()) position.row_key = to_row_key(query.after->id);
  Page page;
  std::size_t skipped_count = 0;
  while (page.rows.size() < query.limit && skipped_count < max_skipped_rows) {
    // A selective filter gets larger fetches, unless each row is fetched with its blobs.
    const auto extra_count = query.blobs.empty() ? skipped_count : 0;
    const auto fetch_size = std::min(query.limit - page.rows.size() + extra_count, max_fetch_size);
    auto positions = scan_positions(query, position, fetch_size + 1);
    const bool is_last_fetch = positions.size() <= fetch_size;
    if (!is_last_fetch) positions.pop_back();
    std::vector<RowRequest> requests;
    requests.reserve(positions.size());
    for (const auto& next : positions) requests.push_back({next.row_key, {}, query.blobs});
    auto results = load_rows(requests);
    std::size_t index = 0;
    for (; index < positions.size() && page.rows.size() < query.limit; ++index) {
      position = positions[index];
      const auto& row = results[index].row;
      if (row && has_index_entry(*row, query, position.rank) &&
          (!query.filter || query.filter(*row))) {
        page.rows.push_back(std::move(results[index]));
      } else {
        ++skipped_count;
      }
    }
    if (is_last_fetch && index == positions.size()) return page;
  }
  page.next = {position.rank, make_placeholder_id(position.row_key)};
  return page;
}

std::int64_t Reader::read_counter(const std::string& counter) {
  const auto counter_hash = codec_.hash_name(counter);
  return store_.read_counters({&counter_hash, 1}).front();
}

std::vector<Event> Reader::read_events(const std::string& subject) {
  std::vector<Event> events;
  if (!subject.empty() && !is_valid_identifier(subject)) return events;
  const EventFilter filter{.subject = subject, .max_count_per_type = max_events_per_type};
  store_.scan_events(filter, [&](const StoredEvent& stored) {
    auto linked = codec_.decrypt_event(stored);
    if (linked && has_matching_columns(stored, *linked) && linked->event.subject == subject) {
      events.push_back(std::move(linked->event));
    }
  });
  return events;
}

}  // namespace holdpoint::ledger
