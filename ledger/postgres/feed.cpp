#include "ledger/postgres/feed.hpp"

#include <algorithm>

#include "policy/base/encoding.hpp"
#include "policy/base/serialization.hpp"

namespace holdpoint::ledger {

void visit_fields(auto& io, MaybeConst<RowChange> auto& change) {
  io(change.kind, change.id, change.version);
}

namespace postgres {

bool Feed::publish_changes(const Chain& chain, std::span<const RowChange> changes) {
  // With ids of the maximum length, a payload stays under NOTIFY's limit of 8,000 bytes.
  constexpr std::size_t max_changes_per_payload = 40;
  constexpr int max_polls_without_peer = 4;
  record_own_sequence(chain.number, chain.batch_sequence);
  if (polls_without_peer_ >= max_polls_without_peer) return false;
  std::vector<std::string> payloads;
  do {
    const auto chunk = changes.first(std::min(changes.size(), max_changes_per_payload));
    changes = changes.subspan(chunk.size());
    payloads.push_back(to_base64(serialize(chain.number, chain.batch_sequence,
                                           std::vector<RowChange>(chunk.begin(), chunk.end()))));
  } while (!changes.empty());
  connection_.execute_statement(
      "SELECT count(pg_notify('holdpoint', p)), pg_current_xact_id() FROM unnest($1::text[]) p",
      Parameters().add_array(Type::text, payloads));
  return true;
}

void Feed::check_for_gap(std::span<const Chain> chains) {
  ++polls_without_peer_;
  for (const auto& chain : chains) {
    auto& [received, polled] = sequences_[chain.number];
    if (is_first_poll_) received = polled = chain.batch_sequence;
    if (chain.number != own_chain_ && chain.batch_sequence != polled) polls_without_peer_ = 0;
    has_gap_ = has_gap_ || received < polled;
    received = std::max(received, polled);
    polled = chain.batch_sequence;
  }
  is_first_poll_ = false;
}

ChangeBatch Feed::take_changes() {
  ChangeBatch batch{.has_gap = std::exchange(has_gap_, false)};
  for (const auto& payload : connection_.take_notifications()) {
    std::int64_t chain = 0;
    std::int64_t batch_sequence = 0;
    std::vector<RowChange> changes;
    if (!deserialize(from_base64(payload).value_or(""), chain, batch_sequence, changes)) continue;
    polls_without_peer_ = 0;
    auto& received = sequences_[chain].received;
    batch.has_gap = batch.has_gap || batch_sequence - 1 > received;
    received = std::max(received, batch_sequence);
    std::ranges::move(changes, std::back_inserter(batch.changes));
  }
  return batch;
}

}  // namespace postgres
}  // namespace holdpoint::ledger
