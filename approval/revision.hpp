#pragma once

#include <optional>

#include "approval/transition.hpp"

// A revision is a call made again with exactly the changes that an approver requested.
namespace holdpoint::approval {

// Whether `original` ended with requested changes, and a revision can still use that request.
bool awaits_revision(const Record& original, Time now);

// Links the two records, and consumes the request. Returns the audit event of `original`.
AuditEvent mark_revised(Record& original, Record& revision, const TransitionContext& context);

// Adds the vote of `approver`, who requested the changes, to the newly parked `revision`. Returns
// nothing, and changes nothing, if a person must review it. `repeated` is the approval in
// `revision.repeats`, or null.
std::optional<AuditEvent> carry_vote(const Record& original, const Principal& approver,
                                     const Record* repeated, Record& revision,
                                     const TransitionContext& context);

}  // namespace holdpoint::approval
