#include "approval/outcome.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace holdpoint::approval {
namespace {

std::string describe_approvers(const Record& record) {
  std::vector<std::string> names;
  if (allows_requester_approval(record.requirements) && !record.caller.person.empty()) {
    names.push_back(fmt::format("the requester ({})", record.caller.person));
  }
  for (const auto& role : get_approver_roles(record.requirements)) {
    names.push_back(fmt::format("a person with the role {}", role));
  }
  auto text = fmt::format("{}", fmt::join(names, " or "));
  if (record.requirements.quorum == 1) return text;
  return fmt::format("{} different people ({} so far), each {}", record.requirements.quorum,
                     record.decisions.size(), text);
}

std::string describe_open_approval(const Record& record) {
  constexpr std::string_view advice =
      "To get its result, repeat the identical call: that never sends it twice. Do not change the "
      "call or try another way.";
  if (record.status == Status::pending) {
    return fmt::format(
        "This call has not been sent yet. It is waiting, as approval {}, for {} to approve it by "
        "{}. Once approved it is sent by itself. {}",
        record.id, describe_approvers(record), format_time(record.expires_at), advice);
  }
  if (record.attempts.needs_token) {
    return fmt::format(
        "This call is approved (approval {}) but has not run yet. Repeat the identical call by {}, "
        "with a fresh token or in a new session, and it runs once. Cause: {}",
        record.id, format_time(record.attempts.deadline), record.failure_reason);
  }
  const bool delayed = record.status == Status::approved && !record.failure_reason.empty();
  return fmt::format("This call is approved (approval {}) and on its way{}. {}", record.id,
                     delayed ? fmt::format(", but is delayed: {}", record.failure_reason) : "",
                     advice);
}

std::string describe_comment(const Decision& decision) {
  return decision.comment.empty() ? "" : fmt::format(" Their comment: \"{}\".", decision.comment);
}

std::string describe_rejection(const Record& record) {
  const Decision& last = record.decisions.back();
  return fmt::format(
      "This call was not sent: {} rejected it (approval {}).{} Do not repeat it or try another "
      "way; tell the user.",
      last.person, record.id, describe_comment(last));
}

HttpError build_changes_error(const Record& record) {
  const Decision& last = record.decisions.back();
  const std::string advice =
      record.revised_by.empty()
          ? fmt::format(
                "Make the call again by {} with exactly these values, and change nothing "
                "else. If they do not serve the task, tell the user instead.",
                format_time(record.expires_at))
          : fmt::format("The corrected call was already made, as approval {}.", record.revised_by);
  return {.status = 403,
          .code = "changes_requested",
          .message = fmt::format(
              "This call was not sent: {} requested changes (approval {}): {}.{} {}", last.person,
              record.id, record.change_request.changes, describe_comment(last), advice),
          .changes = record.change_request.changes};
}

std::string describe_unknown_outcome(const Record& record) {
  return fmt::format(
      "This call was approved (approval {}) and may or may not have taken effect: {}. {} Do not "
      "make it again another way; tell the user.",
      record.id, record.failure_reason,
      record.attempts.resending
          ? "The gateway is sending it again under the same idempotency key; repeat the identical "
            "call later to get the result."
          : "It will not be sent again. A person must check the upstream and resolve it.");
}

std::string describe_missing_response(const Record& record) {
  const std::string reason =
      record.upstream_status == 0
          ? "a person confirmed that it arrived, but there is no response"
          : fmt::format("the upstream answered {}, but {}", record.upstream_status,
                        record.failure_reason.empty() ? "its response is no longer stored"
                                                      : record.failure_reason);
  return fmt::format("This call was sent (approval {}): {}. Do not repeat it.", record.id, reason);
}

std::string describe_unsent_call(const Record& record, std::string_view reason) {
  return fmt::format("This call was not sent (approval {}): {}.", record.id, reason);
}

HttpError describe_status(const Record& record) {
  switch (record.status) {
    case Status::pending:
    case Status::approved:
    case Status::sending:
      break;
    case Status::sent:
      return {403, "reply_unavailable", describe_missing_response(record)};
    case Status::unknown:
      return {502, "outcome_unknown", describe_unknown_outcome(record)};
    case Status::failed:
      if (record.has_exceeded_budget) {
        return {403, "budget_exceeded",
                describe_unsent_call(record, "it was approved, but " + record.failure_reason)};
      }
      return {502, "upstream_failed",
              describe_unsent_call(record, "it was approved, but " + record.failure_reason)};
    case Status::rejected:
      if (!record.change_request.changes.empty()) return build_changes_error(record);
      return {403, "approval_rejected", describe_rejection(record)};
    case Status::expired:
      return {
          403, "approval_expired",
          describe_unsent_call(record, "nobody approved it by " + format_time(record.expires_at))};
    case Status::withdrawn:
      return {403, "approval_stale", describe_unsent_call(record, "it was withdrawn")};
    case Status::voided:
      return {403, "approval_stale", describe_unsent_call(record, record.failure_reason)};
  }
  return {403, "approval_pending", describe_open_approval(record)};
}

}  // namespace

HttpError build_status_error(const Record& record) {
  HttpError error = describe_status(record);
  if (record.was_restored && record.attempts.claim_count == 0 && record.status != Status::unknown) {
    error.message +=
        " The gateway's ledger was restored from a backup, so it has no record of whether this "
        "call was sent after that backup was made.";
  }
  return error;
}

HttpError build_duplicate_error(const Record& record) {
  return {403, "duplicate_call",
          fmt::format("This call was not sent. An identical call was sent once (approval {0}), "
                      "and its response went to another request; GET "
                      "/_holdpoint/approvals/{0}/result returns it. If a second call is intended, "
                      "make it again, with a new idempotency key if it has one.",
                      record.id)};
}

}  // namespace holdpoint::approval
