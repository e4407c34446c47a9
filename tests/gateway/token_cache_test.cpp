#include "gateway/upstream/token_cache.hpp"

#include <gtest/gtest.h>

#include "gateway/net/event_loop.hpp"

namespace holdpoint::upstream {
namespace {

using namespace std::chrono_literals;

class IssuedTokens : public testing::Test {
 protected:
  Task<std::expected<IssuedToken, CredentialError>> issue_token() {
    ++request_count;
    if (failure) co_return std::unexpected(CredentialError{*failure, "no token"});
    co_return IssuedToken{"token-" + std::to_string(request_count), 600s};
  }

  Task<> store_token(std::string subject, Duration since_start, std::string& result) {
    const auto outcome = co_await cache.get_token(subject, Time(1000s) + since_start);
    result = outcome ? (*outcome)->header.value : outcome.error().message;
  }

  std::string get_token(const std::string& subject, Duration since_start) {
    std::string result;
    run_task(store_token(subject, since_start, result));
    return result;
  }

  int request_count = 0;
  std::optional<CredentialError::Cause> failure;
  TokenCache cache{
      {"Authorization"}, [this](const std::string&, Time) { return issue_token(); }, 8};
};

TEST_F(IssuedTokens, AreCachedBySubjectAndRefreshedBeforeExpiry) {
  EXPECT_EQ(get_token("ann", 0s), "Bearer token-1");
  EXPECT_EQ(get_token("bob", 0s), "Bearer token-2");
  EXPECT_EQ(get_token("ann", 569s), "Bearer token-1");
  EXPECT_EQ(get_token("ann", 570s), "Bearer token-3");
}

TEST_F(IssuedTokens, RemainValidDuringOutageWithRateLimitedRetries) {
  get_token("ann", 0s);
  failure = CredentialError::Cause::issuer_failed;
  EXPECT_EQ(get_token("ann", 580s), "Bearer token-1");
  EXPECT_EQ(get_token("ann", 600s), "no token");
  EXPECT_EQ(get_token("ann", 600s), "no token");
  EXPECT_EQ(request_count, 3);
  failure.reset();
  EXPECT_EQ(get_token("ann", 610s), "Bearer token-4");
}

TEST_F(IssuedTokens, AreDroppedWhenIssuerRejectsUserToken) {
  get_token("ann", 0s);
  failure = CredentialError::Cause::user_token_expired;
  EXPECT_EQ(get_token("ann", 580s), "no token");
}

TEST_F(IssuedTokens, AreBounded) {
  for (int user = 0; user < 50; ++user) {
    get_token(std::to_string(user), 0s);
    ASSERT_LE(cache.size(), 8U);
  }
}

}  // namespace
}  // namespace holdpoint::upstream
