#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "approval/record.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::approval {

// How long an ended approval keeps its raw request and response, and its approver view.
struct Retention {
  Duration payloads = std::chrono::hours(24), views = std::chrono::days(90);
};

// The inputs of a transition other than the record and the event.
struct TransitionContext {
  Time now;
  std::string policy_hash;
  Retention retention;
  Time restore_time;  // when the latest restore of the ledger was detected; the epoch if never
};

struct AuditEvent {
  std::string_view type;
  std::string detail;  // a JSON object
};

// The result of an applied event. `event` is set if users can see the change.
struct Transition {
  std::optional<AuditEvent> event;
  std::optional<AuditEvent> next_event;  // follows `event` in the same commit
};

using AuditDetail = std::function<void(JsonWriter&)>;

// Builds an event with the common members, and those that `write_detail` adds.
AuditEvent build_audit_event(std::string_view type, const Record& record,
                             const TransitionContext& context,
                             const AuditDetail& write_detail = {});
void write_principal(JsonWriter& out, const Principal& principal);

// State changes that several events share.
void mark_approved(Record& record, Time now);
void mark_ended(Record& record, Status status, Time now);
// Also erases the forwarded token.
void stop_sending(Record& record);

}  // namespace holdpoint::approval
