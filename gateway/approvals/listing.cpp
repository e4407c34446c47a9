#include "gateway/approvals/listing.hpp"

#include <algorithm>

#include "approval/access.hpp"
#include "approval/periods.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/serialization.hpp"

namespace holdpoint::approvals {
namespace {

constexpr std::int64_t max_page_content_bytes = std::int64_t{8} << 20U;
// Each query reads at most 2,000 rows.
constexpr int max_queries_per_page = 25;
constexpr std::int64_t backlog_sample_size = 1000;

std::vector<std::string> select_indexes(const approval::Principal& reader,
                                        const ApprovalFilter& filter) {
  using enum IndexKeyBuilder::IndexKind;
  if (!filter.run.empty()) return {IndexKeyBuilder::get_run_index_name(reader.tenant, filter.run)};
  const auto open_count = std::ranges::count_if(filter.statuses, approval::is_open);
  const auto unknown_count = std::ranges::count(filter.statuses, approval::Status::unknown);
  const bool is_queue =
      !filter.statuses.empty() && open_count + unknown_count == std::ssize(filter.statuses);
  std::vector<std::string> indexes;
  for (const auto& scope : approval::get_reader_visibility_scopes(reader)) {
    const auto add_index = [&](IndexKeyBuilder::IndexKind kind) {
      indexes.push_back(IndexKeyBuilder::get_index_name(kind, scope));
    };
    if (!is_queue) add_index(all);
    if (is_queue && open_count != 0) add_index(open);
    if (is_queue && unknown_count != 0) add_index(unknown);
  }
  return indexes;
}

std::optional<approval::View> build_filtered_view(const ApprovalRepository& repository,
                                                  const ledger::Row& row,
                                                  const approval::Principal& reader,
                                                  const ApprovalFilter& filter) {
  const auto record = row.id.starts_with(filter.id_prefix) ? decode_record(row) : std::nullopt;
  if (!record || (!filter.api.empty() && record->api != filter.api)) return std::nullopt;
  auto view = repository.build_view(*record, reader);
  if (!view ||
      (!filter.statuses.empty() && !std::ranges::contains(filter.statuses, view->record.status))) {
    return std::nullopt;
  }
  if (filter.decidable && !is_decidable(reader, record->caller, record->requirements,
                                        view->record.status, list_deciders(*record))) {
    return std::nullopt;
  }
  return std::move(*view);
}

ledger::Cursor get_row_cursor(const ledger::Row& row, const std::vector<std::string>& indexes) {
  const auto entry =
      std::ranges::find_first_of(row.index_entries, indexes, {}, &ledger::IndexEntry::index);
  return {entry != row.index_entries.end() ? entry->rank : 0, row.id};
}

std::string encode_cursor(const ledger::Cursor& cursor) {
  return to_base64url(serialize(cursor.rank, cursor.id));
}

std::string encode_position(const SearchIndex::Position& position) {
  return encode_cursor({position.rank, ledger::make_placeholder_id(position.row_key)});
}

ServiceResult<std::optional<ledger::Cursor>> decode_cursor(std::string_view text) {
  if (text.empty()) return std::nullopt;
  ledger::Cursor cursor;
  const auto bytes = from_base64(text);
  if (bytes && deserialize(*bytes, cursor.rank, cursor.id) && ascii::is_visible(cursor.id)) {
    return cursor;
  }
  return std::unexpected(HttpError::make_malformed(
      "Invalid `cursor` parameter: expected the `next_cursor` value of a previous response."));
}

Task<ServiceResult<ApprovalPage>> add_page_content(ApprovalRepository& repository,
                                                   ApprovalPage page) {
  std::vector<ledger::Lookup> lookups;
  lookups.reserve(page.approvals.size());
  for (const auto& view : page.approvals) {
    lookups.push_back({.id = view.record.id, .blobs = {ledger::Slot::view}});
  }
  const auto results = co_await repository.read_rows(std::move(lookups));
  if (!results) co_return std::unexpected(results.error());
  auto result = results->begin();
  for (auto& view : std::exchange(page.approvals, {})) {
    view.stored_content = result->blobs.at(to_index(ledger::Slot::view));
    // An approval whose content is corrupt must not be offered for a decision without it.
    if ((result++)->row && (view.stored_content || view.record.payloads.view_bytes == 0)) {
      page.approvals.push_back(std::move(view));
    }
  }
  co_return page;
}

}  // namespace

Task<ServiceResult<ApprovalPage>> read_approval_page(ApprovalRepository& repository,
                                                     approval::Principal reader,
                                                     ApprovalFilter filter) {
  const auto start = decode_cursor(filter.cursor);
  if (!start) co_return std::unexpected(start.error());
  const std::size_t limit = std::max<std::size_t>(filter.limit, 1);
  const auto indexes = select_indexes(reader, filter);
  const auto build_row_view = [&](const ledger::Row& row) {
    return build_filtered_view(repository, row, reader, filter);
  };
  const auto is_match = [&](const ledger::Row& row) { return build_row_view(row).has_value(); };
  Scan scan = repository.scan({.indexes = indexes, .after = *start, .filter = is_match});

  ApprovalPage page;
  std::int64_t content_bytes = 0;
  ledger::RowPtr last_row;
  for (int query_count = 0; query_count < max_queries_per_page; ++query_count) {
    scan.set_page_size(limit - page.approvals.size());
    const auto rows = co_await scan.read_rows();
    if (!rows) co_return std::unexpected(rows.error());
    page.next_cursor = scan.has_more() ? encode_cursor(*scan.get_cursor()) : "";
    for (const auto& result : *rows) {
      auto view = build_row_view(*result.row);
      if (!view) continue;
      if (content_bytes >= max_page_content_bytes) {
        page.next_cursor = encode_cursor(get_row_cursor(*last_row, indexes));
        co_return co_await add_page_content(repository, std::move(page));
      }
      if (filter.content) content_bytes += view->record.payloads.view_bytes;
      page.approvals.push_back(std::move(*view));
      last_row = result.row;
    }
    if (!scan.has_more() || page.approvals.size() >= limit) break;
  }
  if (!filter.content || page.approvals.empty()) co_return page;
  co_return co_await add_page_content(repository, std::move(page));
}

Task<ServiceResult<ApprovalPage>> read_search_page(ApprovalRepository& repository, Search& search,
                                                   const approval::Principal& reader,
                                                   const ApprovalFilter& filter) {
  const auto start = decode_cursor(filter.cursor);
  if (!start) co_return std::unexpected(start.error());
  std::optional<SearchIndex::Position> after;
  if (*start) after = SearchIndex::Position{(*start)->rank, ledger::to_row_key((*start)->id)};
  const auto found = co_await search.find_page(after);
  if (!found) co_return std::unexpected(found.error());

  // The index has no grants, and may lag behind another replica, so each match is read again.
  std::vector<ledger::Lookup> lookups;
  lookups.reserve(found->matches.size());
  for (const auto& match : found->matches) lookups.push_back({.id = match.id});
  ApprovalPage page{.next_cursor = found->next ? encode_position(*found->next) : ""};
  if (lookups.empty()) co_return page;
  const auto results = co_await repository.read_rows(std::move(lookups));
  if (!results) co_return std::unexpected(results.error());
  std::int64_t content_bytes = 0;
  for (std::size_t i = 0; i < results->size(); ++i) {
    if (content_bytes >= max_page_content_bytes) {
      page.next_cursor = encode_position(found->matches[i - 1].position);
      break;
    }
    const auto& row = (*results)[i].row;
    auto view = row ? build_filtered_view(repository, *row, reader, filter) : std::nullopt;
    if (!view) continue;
    if (filter.content) content_bytes += view->record.payloads.view_bytes;
    page.approvals.push_back(std::move(*view));
  }
  if (!filter.content || page.approvals.empty()) co_return page;
  co_return co_await add_page_content(repository, std::move(page));
}

Task<ServiceResult<Backlog>> measure_backlog(ApprovalRepository& repository) {
  const Time now = repository.get_time();
  // Ended approvals can sort before the pending ones.
  const auto is_pending = [](const ledger::Row& row) {
    return std::ranges::contains(row.counters, IndexKeyBuilder::pending_counter);
  };
  Scan scan = repository.scan(
      {.due_by = now + approval::periods::max_active_duration, .filter = is_pending});
  Backlog backlog;
  std::int64_t found_count = 0;
  while (scan.has_more()) {
    // Read again for each page, or a decision during the scan would make it read every row.
    const auto pending_count = co_await repository.count_pending();
    if (!pending_count) co_return std::unexpected(pending_count.error());
    backlog.pending = *pending_count;
    const std::int64_t missing_count = std::min(backlog.pending, backlog_sample_size) - found_count;
    if (missing_count <= 0) break;
    scan.set_page_size(static_cast<std::size_t>(missing_count));
    const auto approvals = co_await scan.read_approvals();
    if (!approvals) co_return std::unexpected(approvals.error());
    found_count += std::ssize(*approvals);
    for (const auto& approval : *approvals) {
      backlog.oldest = std::max(backlog.oldest, now - approval->record.created_at);
    }
  }
  co_return backlog;
}

}  // namespace holdpoint::approvals
