#include <gtest/gtest.h>

#include "tests/approval/records.hpp"

namespace holdpoint::approval::sample {
namespace {

const Claim claim{"replica"}, second_claim{"replica", 1};

Record make_idempotent_unknown() {
  return make_unknown(
      make_pending({.approvers = {"requester"}, .idempotency_header = "Idempotency-Key"}));
}

TEST(Dispatch, OnlyAnApprovedCallCanBeClaimed) {
  EXPECT_EQ(apply_at(make_approved(), claim).status, Status::sending);
  for (const Record& record :
       {make_pending(), make_sending(), make_sent(), make_unknown(), make_failed(), make_rejected(),
        make_expired(), make_withdrawn(), make_voided()}) {
    const Claim next{"replica", record.attempts.claim_count};
    EXPECT_EQ(get_error_code(record, next, 30s), "no_change") << to_string(record.status);
  }
}

TEST(Dispatch, AnyStatusLineIsSent) {
  const Record record = make_sent(500);
  EXPECT_EQ(record.status, Status::sent);
  EXPECT_EQ(record.upstream_status, 500);
}

TEST(Dispatch, UnwrittenCallIsRetriedAfterADelay) {
  const Record record = apply_at(make_sending(), NotWritten{1, "refused"});
  EXPECT_EQ(record.status, Status::approved);
  EXPECT_FALSE(is_sendable(record, start + 1100ms));
  EXPECT_EQ(get_next_due_time(record, {}), start + 1250ms);
  const Record again = apply_at(record, second_claim, 1250ms);
  EXPECT_EQ(get_error_code(again, NotWritten{1, "refused"}, 2s), "no_change") << "an earlier claim";
}

TEST(Dispatch, ALongOutageIsOneAuditEvent) {
  Record record = make_approved();
  EXPECT_TRUE(apply_event(record, Defer{"refused"}, make_context(2s))->event);
  EXPECT_FALSE(apply_event(record, Defer{"refused"}, make_context(3s))->event);
}

TEST(Dispatch, LateApprovalHasTheMinimumSendWindow) {
  const Record record = apply_at(make_pending(), make_approve_event(), 899s);
  EXPECT_TRUE(is_sendable(record, start + 958s));
  EXPECT_EQ(get_error_code(record, TimerExpired{}, 958s), "no_change");
  EXPECT_FALSE(is_sendable(record, start + 959s));
  EXPECT_EQ(apply_at(record, TimerExpired{}, 959s).status, Status::failed);
}

TEST(Dispatch, ExpiredLeaseIsUnknownUntilALateResponse) {
  EXPECT_EQ(get_error_code(make_sending(), TimerExpired{}, 9999s), "no_change");
  const Record lapsed = apply_at(make_sending(), OutcomeUnknown{1, "lease expired"}, 11s);
  EXPECT_EQ(lapsed.status, Status::unknown);
  EXPECT_EQ(apply_at(lapsed, ResponseReceived{1, 503}, 12s).status, Status::sent);
  const Record guessed = apply_at(lapsed, Resolve{make_person("alice"), {false}}, 12s);
  EXPECT_EQ(apply_at(guessed, ResponseReceived{1, 200}, 13s).status, Status::sent);
}

TEST(Dispatch, UnknownThatWasNotWrittenFailsAndIsNotRetried) {
  const Record lapsed = apply_at(make_sending(), OutcomeUnknown{1, "lease expired"}, 11s);
  EXPECT_EQ(apply_at(lapsed, NotWritten{1, "too late"}, 12s).status, Status::failed);
}

TEST(Dispatch, IdempotentUnknownIsResentUntilASuccessOrAMarkedReplay) {
  EXPECT_EQ(get_error_code(make_idempotent_unknown(), claim, 2s), "no_change")
      << "revalidated as a first send";
  const Record resending = apply_at(make_idempotent_unknown(), second_claim, 2s);
  EXPECT_EQ(resending.status, Status::unknown);
  EXPECT_EQ(get_error_code(resending, Resolve{make_person("alice")}, 2s), "approval_sending");
  for (const int status : {401, 409, 429, 500, 503}) {
    const Record record = apply_at(resending, ResponseReceived{2, status}, 3s);
    EXPECT_EQ(record.status, Status::unknown) << status;
    EXPECT_TRUE(is_sendable(record, start + 4s));
  }
  EXPECT_EQ(apply_at(resending, NotWritten{2, "refused"}, 3s).status, Status::unknown);
  const Record refused = apply_at(resending, ResponseReceived{2, 402}, 3s);
  EXPECT_EQ(refused.status, Status::unknown);
  EXPECT_TRUE(is_terminal(refused));
  EXPECT_EQ(apply_at(resending, ResponseReceived{2, 201}, 3s).status, Status::sent);
  EXPECT_EQ(apply_at(resending, ResponseReceived{2, 402, "", true}, 3s).status, Status::sent);
}

TEST(Dispatch, Status429IsRetriedOnlyIfThatIsSafeAndBeforeTheDeadline) {
  const ResponseReceived limited{.claim = 1, .status = 429, .may_retry = true, .retry_after = 30s};
  const Record deferred = apply_at(make_sending(), limited, 2s);
  EXPECT_EQ(deferred.status, Status::approved);
  EXPECT_FALSE(is_sendable(deferred, start + 31s));
  EXPECT_TRUE(is_sendable(deferred, start + 32s));
  EXPECT_EQ(apply_at(make_sending(), limited, 871s).status, Status::sent);
  EXPECT_EQ(make_sent(429).status, Status::sent);
}

TEST(Dispatch, AttemptThatNeedsATokenWaitsForAnIdenticalCall) {
  const Record waiting = apply_at(make_sending(), NotWritten{1, "the session ended", "token"});
  EXPECT_FALSE(is_sendable(waiting, start + 100s));
  EXPECT_TRUE(is_sendable(apply_at(waiting, Join{.token = "fresh"}), start + 1s));
}

TEST(Dispatch, RestoreStopsEverySendThatWasNotTerminal) {
  TransitionContext context = make_context(5s);
  context.restore_time = context.now;
  for (Record record : {make_approved(), make_sending(), make_idempotent_unknown()}) {
    ASSERT_TRUE(apply_event(record, LedgerRestored{}, context));
    EXPECT_EQ(record.status, Status::unknown);
    EXPECT_TRUE(is_terminal(record));
  }
  EXPECT_FALSE(predates_restore(make_sent(), context.restore_time));
}

TEST(Dispatch, ResendingEndsAfterAnHourOrAResolutionOrAChangeOfPolicy) {
  EXPECT_TRUE(is_sendable(make_idempotent_unknown(), start + 1h));
  EXPECT_FALSE(is_sendable(make_idempotent_unknown(), start + 1h + 1s));
  for (const Record& record : {apply_at(make_idempotent_unknown(), TimerExpired{}, 1h + 1s),
                               apply_at(make_idempotent_unknown(), Void{"changed"})}) {
    EXPECT_EQ(record.status, Status::unknown);
    EXPECT_TRUE(is_terminal(record));
  }
  EXPECT_FALSE(
      is_sendable(apply_at(make_idempotent_unknown(), Resolve{make_person("alice")}), start + 5s));
  // The resend window starts at the claim, not at the recovery.
  const Record stale =
      make_sending(make_pending({.approvers = {"requester"}, .idempotency_header = "K"}));
  EXPECT_TRUE(is_terminal(apply_at(stale, OutcomeUnknown{1, "lease expired"}, 2h)));
}

TEST(Dispatch, CallWithAnExpiredTokenWaitsForANewOne) {
  const Record waiting =
      apply_at(make_approved(), Defer{.failure_reason = "expired", .expired_token = "token"});
  EXPECT_EQ(waiting.status, Status::approved);
  EXPECT_FALSE(is_sendable(waiting, start + 100s));
  EXPECT_EQ(get_error_code(waiting, Join{.token = "token"}), "no_change");
  const Record refreshed = apply_at(waiting, Join{.token = "fresh"}, 100s);
  EXPECT_TRUE(is_sendable(refreshed, start + 100s));
  EXPECT_FALSE(apply_at(refreshed, Defer{.expired_token = "token"}).attempts.needs_token);
}

TEST(Dispatch, VoidingStopsOnlyWhatHasNotBeenClaimed) {
  EXPECT_EQ(apply_at(make_approved(), Void{"changed"}).status, Status::voided);
  for (const Record& record :
       {make_sending(), make_sent(), make_unknown(), make_rejected(), make_expired()}) {
    EXPECT_EQ(get_error_code(record, Void{"changed"}), "no_change") << to_string(record.status);
  }
}

TEST(Binding, IsTheDecidersTheUpstreamAndTheRevision) {
  const ApprovalRequirements requirements{.approvers = {"role:a", "role:b"},
                                          .base_url = "https://x"};
  const auto changes_binding = [&](void (*edit)(ApprovalRequirements&)) {
    ApprovalRequirements edited = requirements;
    edit(edited);
    return serialize_binding(edited) != serialize_binding(requirements);
  };
  EXPECT_TRUE(changes_binding([](ApprovalRequirements& t) { t.approvers.pop_back(); }));
  EXPECT_TRUE(changes_binding([](ApprovalRequirements& t) { t.quorum = 2; }));
  EXPECT_TRUE(changes_binding([](ApprovalRequirements& t) { t.relayed = true; }));
  EXPECT_TRUE(changes_binding([](ApprovalRequirements& t) { t.relayers = {"bot"}; }));
  EXPECT_TRUE(changes_binding([](ApprovalRequirements& t) { t.standing = StandingLimit{1, 1s}; }));
  EXPECT_TRUE(changes_binding([](ApprovalRequirements& t) { t.base_url += "/v2"; }));
  EXPECT_TRUE(changes_binding([](ApprovalRequirements& t) { t.revision = "2"; }));
  EXPECT_FALSE(changes_binding(
      [](ApprovalRequirements& t) { t.approvers = {"role:b", "role:a", "role:b"}; }));
  EXPECT_FALSE(changes_binding([](ApprovalRequirements& t) { t.rule = 3; }));
  EXPECT_FALSE(changes_binding([](ApprovalRequirements& t) { t.timeout = 30s; }));
  EXPECT_FALSE(changes_binding([](ApprovalRequirements& t) { t.priority = Priority::high; }));
}

TEST(Binding, TheDigestCoversTheSaltTheUpstreamAndTheRequest) {
  Record record = make_pending();
  const std::string digest = compute_digest(record, "request");
  EXPECT_EQ(digest.size(), 64U);
  EXPECT_NE(compute_digest(record, "requesu"), digest);
  record.requirements.base_url = "https://other";
  EXPECT_NE(compute_digest(record, "request"), digest);
  record = make_pending();
  record.salt = "pepper";
  EXPECT_NE(compute_digest(record, "request"), digest);
}

TEST(Retention, TokenIsErasedWhenTheApprovalEnds) {
  for (const Record& record : {make_sent(), make_unknown(), make_failed(), make_rejected(),
                               make_expired(), make_withdrawn(), make_voided()}) {
    EXPECT_EQ(record.payloads.token, "") << to_string(record.status);
  }
  EXPECT_EQ(make_idempotent_unknown().payloads.token, "token") << "a resend needs it";
}

TEST(Retention, ErasesPayloadsAfter24HoursAndTheRecordAfter90Days) {
  Record record = make_sent();
  EXPECT_EQ(get_next_due_time(record, {}), start + 1s + 1h);
  record = apply_at(record, TimerExpired{}, 1s + 1h);
  EXPECT_TRUE(record.payloads.has_response);
  EXPECT_EQ(get_next_due_time(record, {}), start + 1s + 24h);
  record = apply_at(record, TimerExpired{}, 1s + 24h);
  EXPECT_EQ(record.payloads, (Payloads{.view_bytes = 20}));
  EXPECT_EQ(get_next_due_time(record, {}), start + 1s + 90 * 24h);
  EXPECT_FALSE(is_past_retention(record, make_context(90 * 24h)));
  EXPECT_TRUE(is_past_retention(record, make_context(1s + 90 * 24h)));
}

TEST(Retention, ShortRetentionErasesTheCallAndKeepsItsKey) {
  const TransitionContext context{start + 1min, "", {10s, 20s}};
  Record record = make_sent();
  ASSERT_TRUE(apply_event(record, TimerExpired{}, context));
  EXPECT_EQ(record.payloads, Payloads{});
  EXPECT_EQ(record.summary, "");
  EXPECT_EQ(record.deduplication_keys.identity, "call");
  EXPECT_FALSE(is_past_retention(record, context));
}

}  // namespace
}  // namespace holdpoint::approval::sample
