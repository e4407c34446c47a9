#include "gateway/upstream/rate_limiter.hpp"

#include <gtest/gtest.h>

namespace holdpoint::upstream {
namespace {

using namespace std::chrono_literals;

class RateLimiterTest : public testing::Test {
 protected:
  bool try_charge(std::string_view run = {}) {
    return limiter.charge_call({limits, caller, run}, now).has_value();
  }
  int count_accepted(int attempt_count, std::string_view run = {}) {
    int accepted_count = 0;
    for (int i = 0; i < attempt_count; ++i) accepted_count += try_charge(run) ? 1 : 0;
    return accepted_count;
  }

  RateLimiter limiter;
  policy::Limits limits;
  approval::Principal caller{.person = "alice", .actor = "bot"};
  Instant now{100h};
};

TEST_F(RateLimiterTest, TheBucketStartsFullAndRefillsEvenly) {
  limits.rate_per_minute = 4;
  EXPECT_EQ(count_accepted(10), 4);
  now += 10min;
  EXPECT_EQ(count_accepted(3), 3);
  caller.actor = "other";
  EXPECT_EQ(count_accepted(10), 1);
  EXPECT_EQ(limiter.charge_call({limits, caller}, now).error().retry_after, 15s);
  now += 35s;
  EXPECT_EQ(count_accepted(10), 2);
}

TEST_F(RateLimiterTest, APollingAgentGetsTheRefillRateButCannotStarveAnother) {
  limits.rate_per_minute = 60;
  EXPECT_EQ(count_accepted(100), 48);
  const approval::Principal other{.actor = "other"};
  int polled_count = 0;
  for (int second = 1; second <= 600; ++second) {
    now += 1s;
    caller.person = std::to_string(second);
    polled_count += count_accepted(20, caller.person);
    if (second % 10 == 0) {
      ASSERT_TRUE(limiter.charge_call({limits, other}, now)) << second;
    }
  }
  EXPECT_NEAR(polled_count, 540, 5);
}

TEST_F(RateLimiterTest, AtALowRateARefusedAgentGetsATokenAfterRetryAfter) {
  const approval::Principal other{.actor = "other"};
  const auto poll_for = [this](Duration duration) {
    int accepted_count = 0;
    for (const Instant end = now + duration; now < end; accepted_count += count_accepted(2)) {
      now += 1s;
    }
    return accepted_count;
  };
  for (const int rate : {1, 2, 3, 4}) {
    limits.rate_per_minute = rate;
    poll_for(10min);
    EXPECT_NEAR(poll_for(10min), 10 * rate, 1);
    auto charged = limiter.charge_call({limits, other}, now);
    if (charged) continue;
    poll_for(*charged.error().retry_after + 2s);
    EXPECT_TRUE(limiter.charge_call({limits, other}, now)) << rate;
  }
}

TEST_F(RateLimiterTest, ALoweredRateStartsWithAtWorstAnEmptyBucket) {
  limits.rate_per_minute = 1000;
  ASSERT_EQ(count_accepted(800), 800);
  limits.rate_per_minute = 6;
  caller.actor = "other";
  EXPECT_EQ(limiter.charge_call({limits, caller}, now).error().retry_after, 10s);
}

TEST_F(RateLimiterTest, AnApprovedCallQueuesAheadOfLaterCalls) {
  limits.rate_per_minute = 1;
  ASSERT_TRUE(try_charge());
  EXPECT_EQ(*limiter.charge_call({limits, caller}, now, 5min), 60s);
  now += 61s;
  EXPECT_FALSE(try_charge());
}

TEST_F(RateLimiterTest, RunsAreCountedByCallerAndName) {
  limits.max_calls_per_run = 2;
  EXPECT_EQ(count_accepted(5, "a"), 2);
  EXPECT_EQ(count_accepted(5, "b"), 2);
  caller.person = "bob";
  EXPECT_EQ(count_accepted(5, "a"), 2);
}

TEST_F(RateLimiterTest, RunCountResetsAfterAnIdleHourAndRunlessCountHourly) {
  limits.max_calls_per_run = 1;
  ASSERT_TRUE(try_charge("a") && try_charge());
  now += 40min;
  ASSERT_FALSE(try_charge("a") || try_charge());
  now += 40min;
  EXPECT_FALSE(try_charge("a"));
  EXPECT_TRUE(try_charge());
  now += 1h;
  EXPECT_TRUE(try_charge("a"));
}

TEST_F(RateLimiterTest, EvictsOnlyTheLeastRecentlyUsedRun) {
  limits.max_calls_per_run = 1;
  for (int i = 0; i <= 10'000; ++i) ASSERT_TRUE(try_charge(std::to_string(i)));
  EXPECT_FALSE(try_charge("1"));
  EXPECT_TRUE(try_charge("0"));
}

TEST_F(RateLimiterTest, RefusedAndRefundedCallsAreNotCounted) {
  limits = {.max_calls_per_run = 1, .rate_per_minute = 2};
  EXPECT_EQ(count_accepted(5, "a"), 1);
  ASSERT_TRUE(try_charge("b"));
  ASSERT_FALSE(try_charge("c"));
  limiter.refund_call({limits, caller, "b"});
  EXPECT_TRUE(try_charge("c"));
  now += 30s;
  EXPECT_TRUE(try_charge("b"));
}

}  // namespace
}  // namespace holdpoint::upstream
