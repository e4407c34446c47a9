#include "gateway/approvals/search.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <limits>
#include <utility>

#include "approval/access.hpp"
#include "approval/search_text.hpp"
#include "gateway/net/event_loop.hpp"
#include "policy/base/unicode.hpp"

namespace holdpoint::approvals {
namespace {

constexpr Duration max_page_duration = std::chrono::seconds(5);

bool matches_name(std::string_view expected, std::string_view name) {
  return expected.empty() || policy::equals_caseless(expected, name);
}

Task<bool> match_content_on_worker(SharedBytes content, std::vector<std::string> terms) {
  bool is_match = false;
  const std::function<void()> work = [&] {
    const auto text = approval::extract_content_text(*content);
    is_match = std::ranges::all_of(
        terms, [&](const auto& term) { return approval::contains_term(text, term); });
  };
  co_await run_on_worker(work);
  co_return is_match;
}

}  // namespace

bool is_decidable(const approval::Principal& reader, const approval::Principal& caller,
                  const approval::ApprovalRequirements& requirements, approval::Status status,
                  const std::vector<std::string>& deciders) {
  const bool awaits_reader =
      status == approval::Status::unknown ||
      (status == approval::Status::pending && !std::ranges::contains(deciders, reader.person));
  return awaits_reader && !approval::check_decision_permission(reader, caller, requirements);
}

bool Search::matches_attributes(const SearchEntry& entry, approval::Status status) const {
  const auto& [caller, requirements, api] = *entry.origin;
  const Time created_at = entry.sample.created_at;
  const auto is_expected_decider = [&](const auto& person) {
    return matches_name(filter_.decided_by, person);
  };
  return created_at >= filter_.since.value_or(Time::min()) &&
         created_at < filter_.until.value_or(Time::max()) &&
         (filter_.statuses.empty() || std::ranges::contains(filter_.statuses, status)) &&
         (!filter_.decision || filter_.decision == entry.sample.decision) &&
         (filter_.api.empty() || filter_.api == api) &&
         (filter_.run.empty() || filter_.run == entry.run) &&
         entry.id.starts_with(filter_.id_prefix) && matches_name(filter_.agent, caller.actor) &&
         matches_name(filter_.requester, caller.person) &&
         (filter_.decided_by.empty() || std::ranges::any_of(entry.deciders, is_expected_decider)) &&
         approval::can_view(reader_, caller, requirements) &&
         (!filter_.decidable ||
          is_decidable(reader_, caller, requirements, status, entry.deciders));
}

bool Search::has_term(const SearchEntry& entry, const std::string& term) const {
  // Only a prefix of an id matches, or short numbers would match random digits.
  constexpr std::size_t min_id_prefix_size = 8;
  return approval::contains_term(entry.text, term) ||
         (term.size() >= min_id_prefix_size && entry.id.starts_with(term)) ||
         (!entry.lookup_text.empty() &&
          approval::can_read_lookups(reader_, entry.origin->caller, entry.origin->requirements) &&
          approval::contains_term(entry.lookup_text, term));
}

Task<ServiceResult<bool>> Search::match_stored_content(std::string id,
                                                       std::vector<std::string> terms) {
  ledger::Lookup lookup{.id = std::move(id), .blobs = {ledger::Slot::view}};
  const auto result = co_await repository_.read_row(std::move(lookup));
  if (!result) co_return std::unexpected(result.error());
  const SharedBytes& content = result->blobs.at(to_index(ledger::Slot::view));
  if (!content) co_return false;
  co_return co_await run_on(event_loop_, match_content_on_worker(content, std::move(terms)),
                            repository_);
}

Task<ServiceResult<std::optional<SearchIndex::Position>>> Search::visit_matches(
    std::optional<SearchIndex::Position> after, Instant deadline,
    std::function<bool(SearchMatch)> visit) {
  const auto applied = co_await index_.apply_changes();
  if (!applied) co_return std::unexpected(applied.error());
  const Time now = repository_.get_time();
  bool is_done = false, is_past_deadline = false;
  std::optional<SearchIndex::Position> resume_position;
  // An approval that matches if its stored request has `missing_terms`.
  std::optional<SearchMatch> candidate;
  std::vector<std::string> missing_terms;
  const SearchIndex::Visitor visit_entry = [&](const SearchEntry& entry) {
    // A cursor contains part of an id, so it must be that of an approval that the reader can view.
    if (is_past_deadline &&
        approval::can_view(reader_, entry.origin->caller, entry.origin->requirements)) {
      resume_position = SearchIndex::Position{entry.position.rank, entry.position.row_key - 1};
      is_done = true;
      return false;
    }
    const bool is_overdue = entry.status == approval::Status::pending && now >= entry.expires_at;
    const auto status = is_overdue ? approval::Status::expired : entry.status;
    if (!matches_attributes(entry, status)) return true;
    missing_terms.clear();
    for (const auto& term : filter_.terms) {
      if (has_term(entry, term)) continue;
      if (!entry.has_unread_content) return true;
      missing_terms.push_back(term);
    }
    SearchMatch match{entry.position, entry.id, entry.sample};
    match.sample.is_expired = status == approval::Status::expired;
    if (missing_terms.empty()) {
      is_done = !visit(std::move(match));
    } else {
      candidate = std::move(match);
    }
    return !is_done && !candidate;
  };
  // A rank is minus the record's sequence, which is at least 1024 times its creation time in ms.
  const auto is_before_period = [&](const SearchIndex::Position& position) {
    return filter_.since && ledger::to_time(-(position.rank / 1024)) < *filter_.since;
  };
  if (!after) after = SearchIndex::Position{std::numeric_limits<std::int64_t>::min(), 0};
  while (after && !is_done && !is_before_period(*after)) {
    const auto next =
        co_await index_.visit_batch(reader_, *after, !filter_.terms.empty(), visit_entry);
    if (!next) co_return std::unexpected(next.error());
    after = *next;
    is_past_deadline = repository_.get_steady_time() >= deadline;
    if (!candidate) continue;
    const auto is_match = co_await match_stored_content(candidate->id, missing_terms);
    if (!is_match) co_return std::unexpected(is_match.error());
    is_done = *is_match && !visit(std::move(*candidate));
    candidate.reset();
  }
  co_return resume_position;
}

Task<ServiceResult<MatchPage>> Search::find_page(std::optional<SearchIndex::Position> after) {
  MatchPage page;
  const std::function<bool(SearchMatch)> add_match = [&](SearchMatch match) {
    if (page.matches.size() == filter_.limit) {
      page.next = page.matches.back().position;
      return false;
    }
    page.matches.push_back(std::move(match));
    return true;
  };
  const auto resume_position =
      co_await visit_matches(after, repository_.get_steady_time() + max_page_duration, add_match);
  if (!resume_position) co_return std::unexpected(resume_position.error());
  if (!page.next) page.next = *resume_position;
  co_return page;
}

Task<ServiceResult<std::vector<OutcomeSample>>> Search::collect_samples() {
  std::vector<OutcomeSample> samples;
  const std::function<bool(SearchMatch)> add_sample = [&](const SearchMatch& match) {
    samples.push_back(match.sample);
    return true;
  };
  const auto visited = co_await visit_matches(std::nullopt, Instant::max(), add_sample);
  if (!visited) co_return std::unexpected(visited.error());
  co_return samples;
}

}  // namespace holdpoint::approvals
