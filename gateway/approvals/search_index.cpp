#include "gateway/approvals/search_index.hpp"

#include <algorithm>
#include <limits>
#include <ranges>

#include "approval/access.hpp"
#include "approval/search_text.hpp"
#include "policy/base/serialization.hpp"

namespace holdpoint::approvals {
namespace {

constexpr std::size_t max_index_entry_count = 200'000;
constexpr std::size_t max_index_text_bytes = std::size_t{256} << 20U;
constexpr std::int64_t max_indexed_view_bytes = std::int64_t{64} << 10U;
// These bound one uninterrupted use of the ledger's thread.
constexpr std::size_t index_rows_per_read = 128;
// Loading lasts for seconds, and every other request waits for the page in progress.
constexpr std::size_t index_rows_per_load = 16;
constexpr std::int64_t index_view_bytes_per_read = std::int64_t{256} << 10U;
constexpr std::size_t index_bytes_per_batch = std::size_t{1} << 20U;
constexpr std::int64_t max_position_value = std::numeric_limits<std::int64_t>::max();

Task<> complete_immediately() { co_return; }

std::size_t count_text_bytes(const SearchEntry& entry) {
  return entry.text.size() + entry.lookup_text.size();
}

OutcomeSample build_outcome_sample(const approval::Record& record) {
  using Kind = approval::Decision::Kind;
  OutcomeSample sample{.created_at = record.created_at};
  if (record.status == approval::Status::rejected) {
    sample.decision = DecisionOutcome::rejected;
  } else if (record.attempts.deadline != Time{}) {  // set when the quorum is reached
    sample.decision = DecisionOutcome::approved;
  } else {
    return sample;
  }
  for (const auto& decision : record.decisions) {
    if (decision.kind == Kind::resolve_sent || decision.kind == Kind::resolve_failed) break;
    if (decision.via != "standing") {
      sample.wait = std::max(decision.at - record.created_at, Duration::zero());
    }
  }
  return sample;
}

}  // namespace

std::vector<std::string> list_deciders(const approval::Record& record) {
  std::vector<std::string> deciders;
  deciders.reserve(record.decisions.size());
  for (const auto& decision : record.decisions) deciders.push_back(decision.person);
  return deciders;
}

SearchIndex::SearchIndex(ledger::Ledger& ledger, ApprovalRepository& repository)
    : repository_(repository) {
  // Another tenant is loaded at its first change or search.
  tenants_.try_emplace("");
  ledger.subscribe_to_changes([this](const ledger::ChangeBatch& batch) {
    has_missed_changes_ |= batch.has_gap;
    for (const auto& change : batch.changes) {
      if (change.kind == ledger::Kind::approval) changed_rows_[change.id] = change.row;
    }
  });
}

SearchEntry SearchIndex::build_entry(const approval::Record& record) {
  const auto& requirements = record.requirements;
  if (origins_.size() > 2 * origin_count_after_pruning_ + 64) {
    std::erase_if(origins_, [](const auto& item) { return item.second.use_count() == 1; });
    origin_count_after_pruning_ = origins_.size();
  }
  auto& origin = origins_[serialize(record.caller.tenant, record.caller.actor, record.caller.person,
                                    record.api, requirements.approvers, requirements.relayed,
                                    requirements.relayers)];
  if (!origin) {
    origin = std::make_shared<SearchEntry::Origin>(record.caller, requirements, record.api);
  }
  return {.position = {-record.sequence, ledger::to_row_key(record.id)},
          .origin = origin,
          .id = record.id,
          .run = record.run,
          .status = record.status,
          .expires_at = record.expires_at,
          .sample = build_outcome_sample(record),
          .deciders = list_deciders(record)};
}

Task<ServiceResult<std::vector<SearchEntry>>> SearchIndex::build_entries(
    std::vector<ledger::RowPtr> rows, bool needs_text) {
  std::vector<SearchEntry> entries;
  entries.reserve(rows.size());
  for (auto row = rows.begin(); row != rows.end();) {
    std::vector<ledger::Lookup> lookups;
    std::vector<std::size_t> entry_indexes;  // one for each lookup
    for (std::int64_t bytes = 0; row != rows.end() && bytes < index_view_bytes_per_read; ++row) {
      const auto record = decode_record(**row);
      if (!record) continue;
      SearchEntry& entry = entries.emplace_back(build_entry(*record));
      if (!needs_text) continue;
      entry.text = approval::extract_record_text(*record);
      entry.lookup_text = approval::extract_lookup_text(*record);
      entry.has_unread_content = record->payloads.view_bytes > max_indexed_view_bytes;
      if (entry.has_unread_content || record->payloads.view_bytes == 0) continue;
      bytes += record->payloads.view_bytes;
      lookups.push_back({.id = record->id, .blobs = {ledger::Slot::view}});
      entry_indexes.push_back(entries.size() - 1);
    }
    if (lookups.empty()) continue;
    const auto results = co_await repository_.read_rows(std::move(lookups));
    if (!results) co_return std::unexpected(results.error());
    for (std::size_t i = 0; i < entry_indexes.size(); ++i) {
      std::string& text = entries[entry_indexes[i]].text;
      if (const auto* content = (*results)[i].get_blob(ledger::Slot::view)) {
        text += approval::extract_content_text(*content);
      }
      text.shrink_to_fit();
    }
  }
  co_return entries;
}

auto SearchIndex::read_page(const approval::Principal& reader, std::optional<Position> after,
                            bool needs_text) -> Task<ServiceResult<EntryPage>> {
  const bool is_loading = tenants_[reader.tenant].is_loading;
  ledger::Query query{.limit = is_loading ? index_rows_per_load : index_rows_per_read};
  for (const auto& scope : approval::get_reader_visibility_scopes(reader)) {
    query.indexes.push_back(
        IndexKeyBuilder::get_index_name(IndexKeyBuilder::IndexKind::all, scope));
  }
  if (after) query.after = {after->rank, ledger::make_placeholder_id(after->row_key)};
  Scan scan = repository_.scan(std::move(query));
  const auto results = co_await scan.read_rows();
  if (!results) co_return std::unexpected(results.error());
  std::vector<ledger::RowPtr> rows;
  for (const auto& result : *results) rows.push_back(result.row);
  auto entries = co_await build_entries(std::move(rows), needs_text);
  if (!entries) co_return std::unexpected(entries.error());
  EntryPage page{std::move(*entries)};
  if (const auto& cursor = scan.get_cursor()) {
    page.next = Position{cursor->rank, ledger::to_row_key(cursor->id)};
  }
  co_return page;
}

void SearchIndex::insert_entry(SearchEntry entry) {
  const Position position = entry.position;
  erase_entry(position.row_key);
  TenantIndex& index = tenants_[entry.origin->caller.tenant];
  if (!index.boundary || position > *index.boundary) return;
  text_bytes_ += count_text_bytes(entry);
  ranks_[position.row_key] = {&index, position.rank};
  index.entries.emplace(position, std::move(entry));
  evict_oldest_entries();
}

void SearchIndex::erase_entry(ledger::RowKey row_key) {
  const auto node = ranks_.extract(row_key);
  if (!node) return;
  const auto [index, rank] = node.mapped();
  text_bytes_ -= count_text_bytes(index->entries.extract({rank, row_key}).mapped());
}

void SearchIndex::evict_oldest_entries() {
  while (ranks_.size() > max_index_entry_count || text_bytes_ > max_index_text_bytes) {
    const auto get_entry_count = [](const auto& item) { return item.second.entries.size(); };
    TenantIndex& index = std::ranges::max_element(tenants_, {}, get_entry_count)->second;
    const Position oldest = index.entries.rbegin()->first;
    index.boundary = Position{oldest.rank - 1, max_position_value};
    index.is_loading = false;
    erase_entry(oldest.row_key);
  }
}

Task<ServiceResult<void>> SearchIndex::run_exclusively(Task<ServiceResult<void>> update) {
  while (is_updating_) co_await update_queue_.wait();
  is_updating_ = true;
  auto result = co_await update;
  is_updating_ = false;
  update_queue_.notify_all();
  co_return result;
}

Task<ServiceResult<void>> SearchIndex::load_next_page(std::string tenant) {
  TenantIndex& index = tenants_[tenant];
  if (!index.is_loading) co_return {};
  const auto auditor = approval::make_tenant_auditor(tenant);
  auto page = co_await read_page(auditor, index.boundary, true);
  if (!page) co_return std::unexpected(page.error());
  index.boundary = page->next.value_or(Position{max_position_value, max_position_value});
  index.is_loading = page->next.has_value();
  for (auto& entry : page->entries) insert_entry(std::move(entry));
  co_return {};
}

Task<ServiceResult<void>> SearchIndex::reindex_changed_rows() {
  if (std::exchange(has_missed_changes_, false)) {
    for (auto& index : tenants_ | std::views::values) index = {};
    ranks_.clear();
    text_bytes_ = 0;
  }
  const ChangedRows changed_rows = std::exchange(changed_rows_, {});
  for (auto change = changed_rows.begin(); change != changed_rows.end();) {
    std::vector<ledger::RowPtr> rows;
    std::vector<ledger::Lookup> lookups;
    for (; change != changed_rows.end() && rows.size() + lookups.size() < index_rows_per_read;
         ++change) {
      change->second ? rows.push_back(change->second) : lookups.push_back({.id = change->first});
    }
    if (!lookups.empty()) {
      const auto results = co_await repository_.read_rows(lookups);
      if (!results) {
        changed_rows_.insert(changed_rows.begin(), changed_rows.end());
        co_return std::unexpected(results.error());
      }
      for (std::size_t i = 0; i < lookups.size(); ++i) {
        const auto& row = (*results)[i].row;
        row ? rows.push_back(row) : erase_entry(ledger::to_row_key(lookups[i].id));
      }
    }
    auto entries = co_await build_entries(std::move(rows), true);
    if (!entries) {
      // insert() keeps the changes that arrived meanwhile, which are newer.
      changed_rows_.insert(changed_rows.begin(), changed_rows.end());
      co_return std::unexpected(entries.error());
    }
    for (auto& entry : *entries) insert_entry(std::move(entry));
  }
  co_return {};
}

Task<ServiceResult<void>> SearchIndex::apply_changes() {
  return run_exclusively(reindex_changed_rows());
}

Task<> SearchIndex::update_in_background() {
  if (!repository_.is_available() || std::exchange(has_background_task_, true)) co_return;
  for (;;) {
    if (!co_await apply_changes()) break;
    const auto tenant =
        std::ranges::find_if(tenants_, [](const auto& item) { return item.second.is_loading; });
    if (tenant == tenants_.end()) break;
    if (!co_await run_exclusively(load_next_page(tenant->first))) break;
  }
  has_background_task_ = false;
}

auto SearchIndex::visit_batch(const approval::Principal& reader, Position after, bool needs_text,
                              const Visitor& visit)
    -> Task<ServiceResult<std::optional<Position>>> {
  co_await run_on(repository_, complete_immediately(), repository_);
  const TenantIndex& index = tenants_[reader.tenant];
  if (index.boundary && after < *index.boundary) {
    std::size_t bytes = 0;
    for (auto item = index.entries.upper_bound(after);
         item != index.entries.end() && item->first <= *index.boundary; ++item) {
      bytes += sizeof(SearchEntry) + count_text_bytes(item->second);
      if (!visit(item->second) || bytes > index_bytes_per_batch) co_return item->first;
    }
    if (index.boundary->rank == max_position_value) co_return std::nullopt;
    co_return index.boundary;
  }
  if (index.is_loading) {
    const auto loaded = co_await run_exclusively(load_next_page(reader.tenant));
    if (!loaded) co_return std::unexpected(loaded.error());
    co_return after;
  }
  const auto page = co_await read_page(reader, after, needs_text);
  if (!page) co_return std::unexpected(page.error());
  for (const auto& entry : page->entries) {
    if (!visit(entry)) co_return entry.position;
  }
  co_return page->next;
}

}  // namespace holdpoint::approvals
