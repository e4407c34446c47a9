#pragma once

#include <optional>
#include <string>

#include "gateway/a2a/call.hpp"
#include "gateway/protocols/error_response.hpp"

// A parked message is represented by a local task until the peer has created a task for it.
namespace holdpoint::a2a {

// If neither member is set, the call is not about a local task and continues unchanged.
struct LocalTaskResult {
  std::optional<Response> response;
  // An uncompressed replacement body with the peer's task id, which is then evaluated.
  std::optional<std::string> body;
};

// Gets, subscribes to, cancels or decides the local task of one of the caller's approvals. Reads
// the ledger only if the call has a local task id or a decision.
Task<LocalTaskResult> handle_local_task(const Call& call);

// Like protocols::render_error(), but renders a message's approval as a task.
Task<Response> render_outcome(const Call& call, const HttpError& answer);

}  // namespace holdpoint::a2a
