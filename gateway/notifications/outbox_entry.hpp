#pragma once

#include <cstdint>
#include <string>

#include "ledger/row.hpp"
#include "policy/base/serialization.hpp"

namespace holdpoint::notifications {

// One notification for one destination. Its row is indexed in that destination's queue by the time
// of its next attempt, and expires after `max_entry_age`.
struct OutboxEntry {
  std::string approval_id, event;
  Time at;
  std::string approval;  // for a webhook: the approval's JSON at the event, without its content
  std::int64_t failure_count = 0;
};

void visit_fields(auto& io, MaybeConst<OutboxEntry> auto& entry) {
  io(entry.approval_id, entry.event, entry.at, entry.approval, entry.failure_count);
}

inline constexpr Duration max_entry_age = std::chrono::days(3);

inline ledger::Row build_outbox_row(std::string id, const std::string& queue,
                                    const OutboxEntry& entry, Time next_attempt_at) {
  return {.kind = ledger::Kind::outbox,
          .id = std::move(id),
          .data = serialize(entry),
          .due = entry.at + max_entry_age,
          .index_entries = {{queue, next_attempt_at.time_since_epoch().count()}}};
}

struct DeliveryError {
  enum class Kind : std::uint8_t {
    transient,  // the entry is retried
    deferred,   // no request was made, since a rate limit lasts for `retry_after`
    permanent,  // the entry is dropped
    gone,       // HTTP 410: every entry of the destination is dropped
  };
  std::string message;     // contains no secret and no URL
  Duration retry_after{};  // from the response's Retry-After header
  Kind kind = Kind::transient;
};

}  // namespace holdpoint::notifications
