#pragma once

#include <string>
#include <vector>

#include "approval/events.hpp"
#include "approval/park.hpp"
#include "policy/base/check.hpp"

// Records in each state, built with the real transitions.
namespace holdpoint::approval::sample {

using namespace std::chrono_literals;

inline const Time start{std::chrono::sys_days(std::chrono::year(2030) / 1 / 1)};

inline TransitionContext make_context(Duration since_start) {
  return {start + since_start, "policy-hash", {}};
}

inline Principal make_agent(std::string requester = "alice", std::string name = "bot") {
  return {.tenant = "acme", .person = std::move(requester), .actor = std::move(name), .via = "key"};
}

inline Principal make_person(std::string name, std::vector<std::string> roles = {}) {
  return {.kind = Principal::Kind::person,
          .tenant = "acme",
          .person = std::move(name),
          .roles = std::move(roles),
          .via = "key"};
}

inline Principal make_frontend(std::string requester) {
  Principal principal = make_agent(std::move(requester), "chat-ui");
  principal.kind = Principal::Kind::frontend;
  return principal;
}

inline Principal move_to_other_tenant(Principal who) {
  who.tenant = "globex";
  return who;
}

inline Principal make_auditor() {
  Principal principal = make_person("erin", {"audit"});
  principal.auditor = true;
  return principal;
}

inline Record make_pending(ApprovalRequirements requirements = {
                               .approvers = {"requester", "role:ops"}}) {
  Record record{.id = "a1",
                .caller = make_agent(),
                .api = "shop",
                .method = "POST",
                .path = "/orders",
                .summary = "Order 3 chairs",
                .requirements = std::move(requirements),
                .salt = "salt",
                .digest = "digest",
                .grant = "grant",
                .deduplication_keys = {.content = "call", .identity = "call"},
                .payloads = {.request_bytes = 10, .view_bytes = 20, .token = "token"}};
  park_call(record, std::nullopt, make_context(0s));
  return record;
}

// Applies `event` to a copy of `record`, and checks that an error leaves the copy unchanged.
template <class Event>
TransitionResult try_apply_event(const Record& record, const Event& event,
                                 const TransitionContext& context) {
  Record copy = record;
  TransitionResult change = apply_event(copy, event, context);
  HOLDPOINT_CHECK(change.has_value() || copy == record);
  return change;
}

template <class Event>
Record apply_at(Record record, const Event& event, Duration when = 1s) {
  HOLDPOINT_CHECK(apply_event(record, event, make_context(when)).has_value());
  return record;
}

// Returns an empty string if the event applies.
template <class Event>
std::string get_error_code(const Record& record, const Event& event, Duration when = 1s) {
  const auto change = try_apply_event(record, event, make_context(when));
  return change ? "" : std::string(change.error().code);
}

inline Decide make_approve_event(Principal by = make_person("alice")) {
  return {std::move(by), {.approve = true, .grant = "grant", .digest = "digest"}};
}

inline Decide make_reject_event(Principal by = make_person("alice")) {
  return {std::move(by), {.grant = "grant", .comment = "too dear"}};
}

inline Record make_approved(Record record = make_pending()) {
  return apply_at(std::move(record), make_approve_event());
}
inline Record make_sending(Record record = make_pending()) {
  return apply_at(make_approved(std::move(record)), Claim{"replica"});
}
inline Record make_sent(int status = 200) {
  return apply_at(make_sending(), ResponseReceived{1, status});
}
inline Record make_unknown(Record record = make_pending()) {
  return apply_at(make_sending(std::move(record)), OutcomeUnknown{1, "the connection broke"});
}
inline Record make_rejected() { return apply_at(make_pending(), make_reject_event()); }
inline Record make_withdrawn() { return apply_at(make_pending(), Withdraw{make_agent()}); }
inline Record make_voided() { return apply_at(make_pending(), Void{"the policy changed"}); }
inline Record make_expired() { return apply_at(make_pending(), TimerExpired{}, 900s); }
inline Record make_failed() { return apply_at(make_approved(), Defer{"no route", true}); }

}  // namespace holdpoint::approval::sample
