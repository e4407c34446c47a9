#include "gateway/identity/caller_cache.hpp"

#include <gtest/gtest.h>

namespace holdpoint::identity {
namespace {

constexpr Time cached_at{std::chrono::seconds(1000)};

CachedCaller make_cached_caller(Time expiry = Time::max()) {
  return {std::make_shared<const Caller>(Caller{.expires_at = expiry})};
}

TEST(CallerCache, MatchesOnlyIdenticalHeaderValues) {
  CallerCache cache(1 << 20);
  const std::string token(700, 't');
  cache.insert({token, "", "ann"}, make_cached_caller(), cached_at);
  EXPECT_NE(cache.find({token, "", "ann"}, cached_at), nullptr);
  EXPECT_EQ(cache.find({token, "", "bob"}, cached_at), nullptr);
  EXPECT_EQ(cache.find({"", token, "ann"}, cached_at), nullptr);
  for (std::size_t at = 0; at < token.size(); ++at) {
    std::string changed = token;
    changed[at] = 'u';
    EXPECT_EQ(cache.find({changed, "", "ann"}, cached_at), nullptr) << at;
  }
}

TEST(CallerCache, InvalidatesOnExpiryOrSigningKeyRemoval) {
  CallerCache cache(1 << 20);
  std::atomic<std::uint64_t> key_generation = 0;
  CachedCaller cached = make_cached_caller(cached_at + Duration(5));
  cached.key_generation = &key_generation;
  cache.insert({"token"}, cached, cached_at);
  EXPECT_NE(cache.find({"token"}, cached_at + Duration(4)), nullptr);
  EXPECT_EQ(cache.find({"token"}, cached_at + Duration(5)), nullptr);
  ++key_generation;
  EXPECT_EQ(cache.find({"token"}, cached_at), nullptr);
}

TEST(CallerCache, StaysWithinByteBudget) {
  constexpr std::size_t budget = 100'000;
  CallerCache cache(budget);
  for (int customer = 0; customer < 5000; ++customer) {
    const std::string name = std::to_string(customer);
    cache.insert({"key", "", name}, make_cached_caller(), cached_at);
    ASSERT_LE(cache.get_size_bytes(), budget);
    ASSERT_NE(cache.find({"key", "", name}, cached_at), nullptr);
  }
  EXPECT_GT(cache.get_size_bytes(), budget * 9 / 10);
}

}  // namespace
}  // namespace holdpoint::identity
