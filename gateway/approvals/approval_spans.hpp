#pragma once

#include "approval/record.hpp"

namespace holdpoint::approvals {

// Records a span if a committed transition ended the wait for a decision or a send attempt. The
// spans are built from the stored times, so they need no state that a restart would lose.
void record_transition_span(const approval::Record& before, const approval::Record& after,
                            Time now);

}  // namespace holdpoint::approvals
