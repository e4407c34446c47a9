#pragma once

#include <string>
#include <string_view>

#include "approval/view.hpp"
#include "gateway/a2a/call.hpp"
#include "policy/base/message.hpp"

// Responses in the call's A2A version, streamed if the call is.
namespace holdpoint::a2a {

// A local task's id is this prefix followed by the approval's id.
inline constexpr std::string_view local_task_prefix = "holdpoint-";

// Renders the approval as a task. Its status message has a text part and the approval as data.
Response render_approval_task(const Call& call, const approval::View& view);

// The task of an approval that was sent, if the peer created no task and responded with
// `peer_message`.
Response render_completed_task(const Call& call, const approval::View& view,
                               policy::Value peer_message);

Response render_task_response(const Call& call, std::string_view task_json);

}  // namespace holdpoint::a2a
