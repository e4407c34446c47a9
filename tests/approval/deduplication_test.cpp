#include "approval/deduplication.hpp"

#include <gtest/gtest.h>

#include "tests/approval/records.hpp"

namespace holdpoint::approval::sample {
namespace {

using Match = DuplicateMatch::Kind;

const DeduplicationKeys same_call{.content = "call", .identity = "call"};
const DeduplicationKeys other_call{.content = "other", .identity = "other"};

Match match_identical(const Record& record, Duration elapsed) {
  const DuplicateMatch match =
      match_duplicate(same_call, {.same_identity = &record}, start + elapsed);
  EXPECT_EQ(match.record, &record);
  return match.kind;
}

Match match_with_key(const Record& record, const std::string& key, Duration elapsed) {
  const DeduplicationKeys call{"call", "call", false, {key}};
  return match_duplicate(call, {.same_key = &record, .same_identity = &record}, start + elapsed)
      .kind;
}

// The first call has the key "first", and calls with "second" and "third" joined it.
Record make_sent_with_keys(int status) {
  Record record = make_pending();
  record.deduplication_keys.idempotency_keys = {"first", "second", "third"};
  return apply_at(make_sending(record), ResponseReceived{1, status});
}

Record mark_delivered(const Record& record, Duration elapsed = 1s) {
  return apply_at(record, ResultDelivered{record.status}, elapsed);
}

TEST(Deduplication, IdenticalCallJoinsAnOpenApproval) {
  for (const Record& record : {make_pending(), make_approved(), make_sending()}) {
    EXPECT_EQ(match_identical(record, 2s), Match::join_existing);
  }
}

TEST(Deduplication, OutcomeIsAvailableUntilDeliveredOrForOneHour) {
  for (const Record& record : {make_sent(), make_sent(404), make_failed(), make_withdrawn(),
                               make_voided(), make_expired()}) {
    SCOPED_TRACE(to_string(record.status));
    const Duration ended = record.ended_at - start;
    EXPECT_EQ(match_identical(record, ended + 1h - 1ms), Match::join_existing);
    EXPECT_EQ(match_identical(record, ended + 1h), Match::create_new);
    EXPECT_EQ(match_identical(mark_delivered(record, ended), ended), Match::create_new);
  }
}

TEST(Deduplication, RetryableStatusIsReplayedFor60SecondsAfterDelivery) {
  for (const int status : {408, 409, 429, 500, 503}) {
    const Record record = mark_delivered(make_sent(status), 30min);
    EXPECT_EQ(match_identical(record, 30min + 59s), Match::join_existing) << status;
    EXPECT_EQ(match_identical(record, 31min), Match::create_new) << status;
  }
}

TEST(Deduplication, RejectionIsReplayedFor10MinutesAfterDelivery) {
  const Record record = mark_delivered(make_rejected(), 5min);
  EXPECT_EQ(match_identical(record, 15min - 1ms), Match::join_existing);
  EXPECT_EQ(match_identical(record, 15min), Match::create_new);
}

TEST(Deduplication, UnknownOutcomeIsReplayedForOneHourUnlessResolved) {
  const Record record = mark_delivered(make_unknown(), 30min);
  EXPECT_EQ(match_identical(record, 1h), Match::join_existing);
  EXPECT_EQ(match_identical(record, 1h + 1s), Match::create_new);

  const Record resolved = apply_at(record, Resolve{make_person("alice"), {false}}, 40min);
  EXPECT_EQ(match_identical(resolved, 41min), Match::join_existing)
      << "the resolution is not delivered yet";
  EXPECT_EQ(match_identical(mark_delivered(resolved, 41min), 41min), Match::create_new);
}

TEST(Deduplication, DeliveringAnUnknownOutcomeDoesNotDeliverALateResponse) {
  const Record late = apply_at(make_unknown(), ResponseReceived{1, 200}, 5s);
  EXPECT_EQ(get_error_code(late, ResultDelivered{Status::unknown}), "no_change");
  EXPECT_EQ(
      match_identical(apply_at(mark_delivered(make_unknown()), ResponseReceived{1, 200}, 5s), 6s),
      Match::join_existing);
}

TEST(Deduplication, LaterWriteToThePathInvalidatesOnlyAResponse) {
  EXPECT_EQ(match_identical(apply_at(make_sent(), InvalidateReplay{start + 2s}), 3s),
            Match::create_new);
  EXPECT_EQ(get_error_code(make_sent(), InvalidateReplay{start}), "no_change")
      << "an earlier write";
  const Record invalidated = apply_at(apply_at(make_sending(), InvalidateReplay{start + 2s}),
                                      ResponseReceived{1, 200}, 3s);
  EXPECT_EQ(match_identical(invalidated, 4s), Match::create_new) << "a write during the send";
  for (const Record& record : {make_pending(), make_rejected(), make_unknown()}) {
    EXPECT_EQ(get_error_code(record, InvalidateReplay{start + 2s}), "no_change")
        << to_string(record.status);
  }
}

TEST(Deduplication, IdenticalCallWaitsForADeliveryInProgress) {
  const Record reserved = apply_at(make_sent(), ReserveDelivery{"r1"}, 10s);
  EXPECT_EQ(match_identical(reserved, 10s), Match::wait);
  EXPECT_EQ(match_identical(mark_delivered(reserved, 10s), 10s), Match::create_new);
  EXPECT_EQ(match_identical(apply_at(reserved, ReleaseDelivery{"r1"}), 10s), Match::join_existing);
  EXPECT_EQ(get_error_code(reserved, ReserveDelivery{"r2"}), "no_change");
  EXPECT_EQ(get_error_code(reserved, ReleaseDelivery{"r2"}), "no_change");
}

TEST(Delivery, OneSendGivesOneSuccess) {
  using enum DeliveryAction;
  const Record sent = make_sent_with_keys(201);
  const Record reserved = apply_at(sent, ReserveDelivery{"r1", "second"});
  const Record delivered = mark_delivered(reserved), fetched = mark_delivered(sent);
  const Record server_error = make_sent_with_keys(500);
  const struct {
    const Record& record;
    Recipient recipient;
    Duration elapsed;
    DeliveryAction expected;
  } cases[] = {
      {sent, {"r1", "second"}, 1s, reserve},
      {reserved, {"r1", "second"}, 1h, deliver},
      {reserved, {"r2", "second"}, 1s, wait},
      {reserved, {"r2"}, 2s, expire_reservation},
      {delivered, {"r2", "second"}, 1s, deliver},
      {delivered, {"r2", "", true}, 1s, deliver},
      {delivered, {"r2", "first"}, 1s, refuse_duplicate},
      {delivered, {"r2"}, 1s, refuse_duplicate},
      {fetched, {"r2", "first"}, 1s, deliver},
      {fetched, {"r2", "second"}, 1s, refuse_duplicate},
      {server_error, {"r2", "third"}, 1s, deliver},
  };
  for (const auto& test_case : cases) {
    EXPECT_EQ(
        select_delivery_action(test_case.record, test_case.recipient, start + test_case.elapsed),
        test_case.expected)
        << "case " << &test_case - cases;
  }
  EXPECT_EQ(match_with_key(delivered, "first", 2s), Match::join_existing);
  EXPECT_EQ(match_with_key(delivered, "second", 2s), Match::join_existing);
  EXPECT_EQ(match_with_key(delivered, "third", 2s), Match::create_new) << "it was never sent";
}

TEST(Deduplication, Delivered429ReleasesItsKey) {
  EXPECT_EQ(match_with_key(make_sent_with_keys(429), "first", 2s), Match::join_existing);
  EXPECT_EQ(match_with_key(mark_delivered(make_sent_with_keys(429)), "first", 2s),
            Match::create_new);
  EXPECT_EQ(match_with_key(mark_delivered(make_sent_with_keys(503)), "first", 2h),
            Match::join_existing);
}

TEST(Deduplication, SameKeyGetsTheOutcomeFor24Hours) {
  const Record record = apply_at(mark_delivered(make_sent(500)), InvalidateReplay{start + 2s});
  const auto match_by_key = [&](const DeduplicationKeys& call, Duration elapsed) {
    return match_duplicate(call, {.same_key = &record}, start + elapsed).kind;
  };
  EXPECT_EQ(match_by_key(same_call, 24h), Match::join_existing);
  EXPECT_EQ(match_by_key(other_call, 24h), Match::key_reused);
  EXPECT_EQ(match_by_key(same_call, 24h + 1s), Match::create_new);
  EXPECT_EQ(match_by_key(other_call, 24h + 1s), Match::create_new);
}

TEST(Deduplication, SameCallIdGetsTheOutcomeFor24Hours) {
  const Record record = mark_delivered(make_sent());
  const auto match_by_call_id = [&](const char* content, Duration elapsed) {
    return match_duplicate({content, "id", true}, {.same_identity = &record}, start + elapsed).kind;
  };
  EXPECT_EQ(match_by_call_id("call", 24h), Match::join_existing);
  EXPECT_EQ(match_by_call_id("other", 24h), Match::key_reused);
  EXPECT_EQ(match_by_call_id("call", 24h + 1s), Match::create_new);
}

TEST(Deduplication, ACallThatNamesAnApprovalNeverParks) {
  const Record record = mark_delivered(make_sent());
  EXPECT_EQ(match_duplicate(same_call, {true, &record}, start + 48h).kind, Match::join_existing);
  EXPECT_EQ(match_duplicate(other_call, {true, &record}, start).kind, Match::mismatch);
  EXPECT_EQ(
      match_duplicate(same_call, {.names_approval = true, .same_identity = &record}, start).kind,
      Match::mismatch);
}

TEST(Deduplication, JoinedKeysAreLimitedAndTheFirstIsKept) {
  Record record = make_pending();
  for (int i = 0; i < 100; ++i) record = apply_at(record, Join{std::to_string(i)});
  const auto& keys = record.deduplication_keys.idempotency_keys;
  EXPECT_EQ(keys.size(), max_idempotency_keys);
  EXPECT_EQ(keys.front(), "0");
  EXPECT_EQ(keys.back(), "99");
}

TEST(Deduplication, RepeatedCallsCauseABoundedNumberOfWrites) {
  Record record = make_pending();
  for (int index = 0; index < max_joined_count; ++index) {
    record = apply_at(record, Join{.is_counted = true});
  }
  EXPECT_EQ(get_error_code(record, Join{.is_counted = true}), "no_change");
}

}  // namespace
}  // namespace holdpoint::approval::sample
