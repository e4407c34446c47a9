#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "ledger/audit.hpp"

// Joins audit events with the approvals that they describe. Blocking and read-only.
namespace holdpoint::ledger {

// Not part of the audit chain, because events are never erased. After the approval's retention
// period `operation_id` and `summary` are empty. All are empty for an event of no approval.
struct CallDescription {
  std::string agent, requester, method, path, operation_id, summary;
};

using DescribedEventVisitor = std::function<void(const LinkedEvent&, const CallDescription&)>;

// Like read_audit_trail(), in constant memory. Events that `is_selected` refuses are not joined.
Expected<std::int64_t> read_described_events(const Settings& settings, const EventFilter& filter,
                                             const std::function<bool(const Event&)>& is_selected,
                                             const DescribedEventVisitor& visit);

// Returns up to 5 subjects of events that begin with `prefix`.
Expected<std::set<std::string>> find_subjects(const Settings& settings, std::string_view prefix);

}  // namespace holdpoint::ledger
