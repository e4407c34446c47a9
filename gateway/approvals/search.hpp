#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gateway/approvals/search_index.hpp"

namespace holdpoint::approvals {

// Whether `reader` can decide or resolve an approval in `status` that `deciders` have decided.
bool is_decidable(const approval::Principal& reader, const approval::Principal& caller,
                  const approval::ApprovalRequirements& requirements, approval::Status status,
                  const std::vector<std::string>& deciders);

struct SearchMatch {
  SearchIndex::Position position;
  std::string id;
  OutcomeSample sample;
};

struct MatchPage {
  std::vector<SearchMatch> matches;
  std::optional<SearchIndex::Position> next;  // nullopt at the end
};

// Finds the approvals that `reader` can view and that match `filter`, newest first. The result
// depends on no text that the reader may not see. The arguments must outlive the search.
class Search {
 public:
  // Large requests are matched on a worker thread, which is reached through `event_loop`.
  Search(SearchIndex& index, ApprovalRepository& repository, Executor& event_loop,
         const approval::Principal& reader, const ApprovalFilter& filter)
      : index_(index),
        repository_(repository),
        event_loop_(event_loop),
        reader_(reader),
        filter_(filter) {}

  // Returns up to `filter.limit` matches after `after`, or those that it finds within 5 seconds.
  Task<ServiceResult<MatchPage>> find_page(std::optional<SearchIndex::Position> after);
  Task<ServiceResult<std::vector<OutcomeSample>>> collect_samples();

 private:
  // Visits the matches after `after` until `visit` returns false. If `deadline` passes first, it
  // returns the position to continue after.
  Task<ServiceResult<std::optional<SearchIndex::Position>>> visit_matches(
      std::optional<SearchIndex::Position> after, Instant deadline,
      std::function<bool(SearchMatch)> visit);
  [[nodiscard]] bool matches_attributes(const SearchEntry& entry, approval::Status status) const;
  [[nodiscard]] bool has_term(const SearchEntry& entry, const std::string& term) const;
  Task<ServiceResult<bool>> match_stored_content(std::string id, std::vector<std::string> terms);

  SearchIndex& index_;
  ApprovalRepository& repository_;
  Executor& event_loop_;
  const approval::Principal& reader_;
  const ApprovalFilter& filter_;
};

}  // namespace holdpoint::approvals
