#include "gateway/ttl_store/ttl_store.hpp"

#include <utility>

#include "gateway/net/event_loop.hpp"

namespace holdpoint::ttl_store {
namespace {

Task<ledger::CommitResult> commit_writes(ledger::Ledger& ledger,
                                         std::vector<ledger::Write> writes) {
  auto start = [&](auto on_complete) {
    ledger.commit_transaction({.writes = std::move(writes)}, std::move(on_complete));
  };
  co_return co_await await_callback<ledger::CommitResult>(start);
}

}  // namespace

Task<Expected<ledger::RowPtr>> read_entry(ledger::Ledger& ledger, std::string id) {
  auto start = [&](auto on_complete) {
    ledger.read_rows({{.kind = ledger::Kind::ttl_entry, .id = std::move(id)}},
                     std::move(on_complete));
  };
  const auto results = co_await await_callback<Expected<std::vector<ledger::LookupResult>>>(start);
  if (!results) co_return std::unexpected(results.error());
  const ledger::RowPtr& row = results->front().row;
  co_return row && row->due > ledger.get_time() ? row : nullptr;
}

Task<bool> add_entry(ledger::Ledger& ledger, std::string id, std::string text, Duration lifetime) {
  ledger::Row entry{.kind = ledger::Kind::ttl_entry,
                    .id = std::move(id),
                    .data = std::move(text),
                    .due = ledger.get_time() + lifetime};
  const auto stored = co_await replace_row(ledger, nullptr, std::move(entry));
  co_return stored != nullptr;
}

Task<std::vector<ledger::RowPtr>> scan_rows(ledger::Ledger& ledger, const ledger::Query& query) {
  const auto page =
      co_await await_method<Expected<ledger::Page>>(ledger, &ledger::Ledger::scan_index, query);
  std::vector<ledger::RowPtr> rows;
  if (!page) co_return rows;
  for (const auto& results : page->rows) rows.push_back(results.row);
  co_return rows;
}

Task<ledger::RowPtr> replace_row(ledger::Ledger& ledger, ledger::RowPtr before, ledger::Row after) {
  std::vector<ledger::Write> writes;
  writes.push_back({.before = std::move(before), .after = std::move(after)});
  const auto result = co_await commit_writes(ledger, std::move(writes));
  co_return result.status == ledger::CommitStatus::committed ? result.rows.front() : nullptr;
}

Task<ledger::CommitStatus> remove_rows(ledger::Ledger& ledger, std::vector<ledger::RowPtr> rows) {
  std::vector<ledger::Write> writes;
  writes.reserve(rows.size());
  for (auto& row : rows) writes.push_back({.before = std::move(row)});
  const auto result = co_await commit_writes(ledger, std::move(writes));
  co_return result.status;
}

Task<std::size_t> remove_expired_rows(ledger::Ledger& ledger, ledger::Kind kind) {
  const ledger::Query expired{.due_by = ledger.get_time(), .kind = kind, .limit = 500};
  for (std::size_t removed_count = 0;;) {
    const auto rows = co_await scan_rows(ledger, expired);
    if (rows.empty()) co_return removed_count;
    const auto status = co_await remove_rows(ledger, rows);
    if (status != ledger::CommitStatus::committed) co_return removed_count;
    removed_count += rows.size();
  }
}

Task<> run_expiry_loop(ledger::Ledger& ledger) {
  for (;;) {
    co_await sleep_for(std::chrono::minutes(1));
    co_await remove_expired_rows(ledger, ledger::Kind::ttl_entry);
  }
}

}  // namespace holdpoint::ttl_store
