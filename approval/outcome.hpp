#pragma once

#include <string>
#include <string_view>

#include "approval/record.hpp"
#include "policy/base/http_error.hpp"

namespace holdpoint::approval {

// Describes the status of `record` to the calling agent; for `sent`, as reply_unavailable.
HttpError build_status_error(const Record& record);

// For a call that joined `record`, whose response went to another call.
HttpError build_duplicate_error(const Record& record);

}  // namespace holdpoint::approval
