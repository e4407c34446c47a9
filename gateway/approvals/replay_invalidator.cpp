#include "gateway/approvals/replay_invalidator.hpp"

#include <algorithm>
#include <utility>

namespace holdpoint::approvals {
namespace {

constexpr std::size_t max_failed_invalidations = 10'000;
constexpr std::size_t invalidation_page_size = 8;

Task<> invalidate_replay(ApprovalRepository& repository, ApprovalPtr approval, Time written_at,
                         bool& has_failed) {
  const auto updated =
      co_await repository.apply_event(std::move(approval), approval::InvalidateReplay{written_at});
  has_failed |= is_ledger_unavailable(updated);
}

}  // namespace

Task<> ReplayInvalidator::invalidate_replays(std::int64_t resource_hash, Time written_at) {
  if (repository_.is_available() && co_await try_invalidate_replays(resource_hash, written_at)) {
    co_return;
  }
  if (failed_invalidations_.size() >= max_failed_invalidations) co_return;
  Time& latest_write = failed_invalidations_[resource_hash];
  latest_write = std::max(latest_write, written_at);
}

Task<bool> ReplayInvalidator::try_invalidate_replays(std::int64_t resource_hash, Time written_at) {
  Scan scan = repository_.scan({.indexes = {std::string(IndexKeyBuilder::replayable_index)},
                                .after = ledger::Cursor{resource_hash},
                                .limit = invalidation_page_size});
  bool has_failed = false;
  while (!has_failed && scan.has_more() && scan.get_cursor()->rank == resource_hash) {
    const auto approvals = co_await scan.read_approvals();
    if (!approvals) co_return false;
    std::vector<Task<>> updates;
    for (const auto& approval : *approvals) {
      if (IndexKeyBuilder::get_resource_hash(*approval->row) != resource_hash) continue;
      updates.push_back(invalidate_replay(repository_, approval, written_at, has_failed));
    }
    co_await when_all(std::move(updates));
  }
  co_return !has_failed;
}

void ReplayInvalidator::retry_failed_invalidations() {
  if (!repository_.is_available()) return;
  for (const auto& [resource_hash, written_at] : std::exchange(failed_invalidations_, {})) {
    repository_.spawn_task(invalidate_replays(resource_hash, written_at));
  }
}

}  // namespace holdpoint::approvals
