#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "gateway/approvals/approval_filter.hpp"
#include "gateway/approvals/approval_repository.hpp"
#include "ledger/store.hpp"

namespace holdpoint::approvals {

// The members of an approval that a filter reads.
struct SearchEntry {
  // Shared by the approvals of one caller under one rule.
  struct Origin {
    approval::Principal caller;
    approval::ApprovalRequirements requirements;
    std::string api;
  };

  ledger::IndexPosition position;  // in the ledger's index of all approvals: newest first
  std::shared_ptr<const Origin> origin;
  std::string id, run;
  approval::Status status = approval::Status::pending;
  bool has_unread_content = false;  // `text` lacks the request, which must be read from the ledger
  Time expires_at;
  OutcomeSample sample;
  std::vector<std::string> deciders;
  std::string text, lookup_text;
};

std::vector<std::string> list_deciders(const approval::Record& record);

// Holds a SearchEntry for the newest approvals of each tenant, in memory only, because the database
// sees only ciphertext. It follows the ledger's change feed. Older approvals are read from the
// ledger on demand, so the memory limit affects only the speed of a search.
class SearchIndex {
 public:
  using Position = ledger::IndexPosition;
  // Returns false to end the batch after this entry.
  using Visitor = std::function<bool(const SearchEntry&)>;

  SearchIndex(ledger::Ledger& ledger, ApprovalRepository& repository);

  // Call at each tick. Applies the changes, and loads the approvals that are not indexed yet.
  Task<> update_in_background();
  // Applies every change that was published before the call.
  Task<ServiceResult<void>> apply_changes();

  // Visits the next entries after `after`, for about a millisecond, and then lets the ledger's
  // thread do other work. They include all that `reader` can view, and may include others. Returns
  // the position to continue after, or nullopt at the end.
  Task<ServiceResult<std::optional<Position>>> visit_batch(const approval::Principal& reader,
                                                           Position after, bool needs_text,
                                                           const Visitor& visit);

 private:
  struct TenantIndex {
    std::map<Position, SearchEntry> entries;
    std::optional<Position> boundary;  // every approval up to this position has an entry
    bool is_loading = true;
  };
  struct EntryPage {
    std::vector<SearchEntry> entries;
    std::optional<Position> next;
  };
  using ChangedRows = std::unordered_map<std::string, ledger::RowPtr>;  // null if not known

  // Runs `update` after the one in progress, so that an older row never replaces a newer one.
  Task<ServiceResult<void>> run_exclusively(Task<ServiceResult<void>> update);
  Task<ServiceResult<void>> reindex_changed_rows();
  Task<ServiceResult<void>> load_next_page(std::string tenant);
  Task<ServiceResult<EntryPage>> read_page(const approval::Principal& reader,
                                           std::optional<Position> after, bool needs_text);
  // The text is left empty.
  SearchEntry build_entry(const approval::Record& record);
  Task<ServiceResult<std::vector<SearchEntry>>> build_entries(std::vector<ledger::RowPtr> rows,
                                                              bool needs_text);
  void insert_entry(SearchEntry entry);
  void erase_entry(ledger::RowKey row_key);
  void evict_oldest_entries();

  ApprovalRepository& repository_;
  std::map<std::string, TenantIndex> tenants_;  // never erased, so references stay valid
  std::unordered_map<ledger::RowKey, std::pair<TenantIndex*, std::int64_t>> ranks_;
  std::unordered_map<std::string, std::shared_ptr<const SearchEntry::Origin>> origins_;
  std::size_t text_bytes_ = 0, origin_count_after_pruning_ = 0;
  ChangedRows changed_rows_;
  bool has_missed_changes_ = false, is_updating_ = false, has_background_task_ = false;
  WaitQueue update_queue_;
};

}  // namespace holdpoint::approvals
