#include <fmt/format.h>

#include <algorithm>

#include "approval/access.hpp"
#include "approval/events.hpp"
#include "policy/base/crypto.hpp"

namespace holdpoint::approval {
namespace {

std::optional<HttpError> check_grant_and_digest(const Record& record, const Decide& event) {
  if (!constant_time_equals(event.request.grant, record.grant)) {
    return HttpError{403, "grant_invalid", "The grant is missing, or is not this approval's."};
  }
  // An agent or a frontend decides on a person's behalf, so it must show which call they saw.
  const bool must_quote = event.by.kind != Principal::Kind::person;
  if ((must_quote || !event.request.digest.empty()) && event.request.digest != record.digest) {
    return HttpError{409, "approval_digest_mismatch",
                     event.request.digest.empty()
                         ? "This decision must quote the approval's digest."
                         : "The digest is not that of this approval's call."};
  }
  return std::nullopt;
}

std::optional<Decision> find_final_vote(const Record& record) {
  const auto vote =
      std::find_if(record.decisions.rbegin(), record.decisions.rend(), [](const Decision& d) {
        return d.kind <= Decision::Kind::reject || d.kind == Decision::Kind::request_changes;
      });
  if (vote == record.decisions.rend()) return std::nullopt;
  return *vote;
}

HttpError build_decision_conflict(std::string_view code, std::string message,
                                  const std::optional<Decision>& earlier) {
  HttpError error{409, code, std::move(message)};
  if (earlier) {
    error.extensions = {{"decision", std::string(to_string(earlier->kind))},
                        {"decided_by", earlier->person},
                        {"decided_at", format_time(earlier->at)}};
  }
  return error;
}

bool has_expired(const Record& record, Time now) {
  return record.status == Status::expired ||
         (record.status == Status::pending && now >= record.expires_at);
}

std::optional<HttpError> check_pending_status(const Record& record, const Principal& by, Time now) {
  if (has_expired(record, now)) {
    return HttpError{410, "approval_expired",
                     fmt::format("The approval expired at {}.", format_time(record.expires_at))};
  }
  if (record.status == Status::withdrawn || record.status == Status::voided) {
    return HttpError{409, "approval_stale",
                     fmt::format("The approval was {}.", to_string(record.status))};
  }
  if (record.status != Status::pending) {
    return build_decision_conflict("grant_consumed", "The approval has already been decided.",
                                   find_final_vote(record));
  }
  const auto own = std::ranges::find(record.decisions, by.person, &Decision::person);
  if (own != record.decisions.end()) {
    return build_decision_conflict("already_voted",
                                   "You have approved already. It takes someone else.", *own);
  }
  return std::nullopt;
}

std::optional<HttpError> check_comment_length(std::string_view comment) {
  if (comment.size() <= max_comment_bytes) return std::nullopt;
  return HttpError{400, "malformed",
                   fmt::format("A comment may have at most {} bytes.", max_comment_bytes)};
}

std::optional<HttpError> check_standing_limit(const Record& record, const Decide& event) {
  const auto& requested = event.request.standing;
  const auto& max_limit = record.requirements.standing;
  if (!requested) return std::nullopt;
  const auto refuse = [](std::string reason) {
    return HttpError{422, "standing_not_offered", std::move(reason)};
  };
  if (!max_limit) return refuse("This rule offers no standing permission.");
  if (!event.request.approve) return refuse("A standing permission goes only with an approval.");
  if (event.by.kind == Principal::Kind::agent) {
    return refuse("An agent may not relay a standing permission.");
  }
  if (requested->uses < 1 || requested->uses > max_limit->uses ||
      requested->duration <= Duration::zero() || requested->duration > max_limit->duration) {
    return refuse(fmt::format("This rule offers 1 to {} uses, for 1 to {} seconds.",
                              max_limit->uses, max_limit->duration / std::chrono::seconds(1)));
  }
  return std::nullopt;
}

void add_decision(Record& record, Decision::Kind kind, const Principal& by,
                  const std::string& comment, Time now) {
  record.decisions.push_back({kind, by.person, by.via, by.actor, comment, now});
}

}  // namespace

TransitionResult apply_event(Record& record, const Decide& event,
                             const TransitionContext& context) {
  auto error = check_decision_permission(event.by, record.caller, record.requirements);
  if (!error) error = check_grant_and_digest(record, event);
  if (!error) error = check_pending_status(record, event.by, context.now);
  if (!error) error = check_comment_length(event.request.comment);
  if (!error) error = check_standing_limit(record, event);
  if (error) return std::unexpected(*error);

  const DecisionRequest& request = event.request;
  const bool requests_changes = !request.approve && !request.changes.empty();
  const auto rejection =
      requests_changes ? Decision::Kind::request_changes : Decision::Kind::reject;
  add_decision(record, request.approve ? Decision::Kind::approve : rejection, event.by,
               request.comment, context.now);
  if (requests_changes) record.change_request = {request.changes, event.by};
  if (!request.approve) {
    mark_ended(record, Status::rejected, context.now);
    stop_sending(record);
  } else if (std::ssize(record.decisions) >= record.requirements.quorum) {
    mark_approved(record, context.now);
  }
  auto type = record.status == Status::pending ? "voted" : to_string(record.status);
  if (requests_changes) type = "changes_requested";
  return Transition{build_audit_event(type, record, context, [&](JsonWriter& out) {
    write_principal(out, event.by);
    if (!request.comment.empty()) out.write_field("comment", request.comment);
    if (requests_changes) out.write_key("changes").write_raw(request.changes);
    if (!request.standing) return;
    out.write_field("standing_uses", request.standing->uses);
    out.write_field("standing_s", request.standing->duration / std::chrono::seconds(1));
  })};
}

TransitionResult apply_event(Record& record, const DecisionRefused& event,
                             const TransitionContext& context) {
  constexpr int max_refusals_per_principal = 5;
  constexpr std::size_t max_refused_principals = 20;
  const Principal& principal = event.decision.by;
  auto& counts = record.refusal_counts;
  auto entry = std::ranges::find_if(counts, [&](const RefusalCount& count) {
    return count.person == principal.person && count.actor == principal.actor;
  });
  if (entry == counts.end() && counts.size() < max_refused_principals) {
    entry = counts.insert(entry, {principal.person, principal.actor});
  }
  if (entry == counts.end() || entry->count == max_refusals_per_principal) {
    return std::unexpected(make_no_change_error());
  }
  const bool is_last = ++entry->count == max_refusals_per_principal;
  return Transition{build_audit_event("decision_refused", record, context, [&](JsonWriter& out) {
    write_principal(out, principal);
    out.write_field("decision", get_decision_name(event.decision.request));
    out.write_field("code", event.code).write_field("approval_id", record.id);
    if (is_last) out.write_field("last_recorded", true);
  })};
}

TransitionResult apply_event(Record& record, const Withdraw& event,
                             const TransitionContext& context) {
  if (!can_view(event.by, record.caller, record.requirements))
    return std::unexpected(make_not_found_error());
  if (!is_caller(event.by, record.caller) && !is_requester(event.by, record.caller)) {
    return std::unexpected(
        HttpError{403, "not_the_caller", "Only the caller or its requester may withdraw a call."});
  }
  const Status status = has_expired(record, context.now) ? Status::expired : record.status;
  if (status == Status::withdrawn) return std::unexpected(make_no_change_error());
  if (status == Status::sending || status == Status::sent || status == Status::unknown) {
    return std::unexpected(
        HttpError{409, "approval_too_late",
                  fmt::format("It is too late to withdraw: the status is {}.", to_string(status))});
  }
  if (!is_open(status)) {
    return std::unexpected(
        HttpError{409, "approval_ended",
                  fmt::format("The approval has ended, unsent, as {}.", to_string(status))});
  }
  mark_ended(record, Status::withdrawn, context.now);
  stop_sending(record);
  record.failure_reason.clear();
  return Transition{build_audit_event("withdrawn", record, context,
                                      [&](JsonWriter& out) { write_principal(out, event.by); })};
}

TransitionResult apply_event(Record& record, const Resolve& event,
                             const TransitionContext& context) {
  auto error = check_decision_permission(event.by, record.caller, record.requirements);
  if (!error && event.by.kind != Principal::Kind::person) {
    error = HttpError{403, "approval_direct_only", "Only a person may resolve an unknown outcome."};
  }
  if (!error) error = check_comment_length(event.resolution.comment);
  if (error) return std::unexpected(*error);
  if (record.status != Status::unknown) {
    return std::unexpected(HttpError{
        409, "approval_not_unknown",
        fmt::format("There is nothing to resolve: the status is {}.", to_string(record.status))});
  }
  if (!record.attempts.owner.empty()) {
    return std::unexpected(
        HttpError{409, "approval_sending",
                  "The call is being sent again under its idempotency key. Wait for that try."});
  }

  const bool sent = event.resolution.sent;
  add_decision(record, sent ? Decision::Kind::resolve_sent : Decision::Kind::resolve_failed,
               event.by, event.resolution.comment, context.now);
  mark_ended(record, sent ? Status::sent : Status::failed, context.now);
  stop_sending(record);
  record.failure_reason = sent ? "" : "a person found that it did not take effect";
  return Transition{build_audit_event("resolved", record, context, [&](JsonWriter& out) {
    write_principal(out, event.by);
    out.write_field("outcome", to_string(record.status))
        .write_field("comment", event.resolution.comment);
  })};
}

}  // namespace holdpoint::approval
