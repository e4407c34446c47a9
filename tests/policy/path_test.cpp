#include "policy/model/path.hpp"

#include <gtest/gtest.h>

#include "tests/policy/policy_support.hpp"

namespace holdpoint::policy {
namespace {

TEST(PathTemplate, StrictLiteralNeverMatchesPartOfAnEscape) {
  const struct {
    const char *pattern, *path;
    bool expected_match;
  } rows[] = {{"/{a}C{c}", "/xaf%c5%a7-!", false}, {"/{a}C{c}", "/%c5%a7Cx", true},
              {"/{a}7", "/x%c5%a7", false},        {"/{a}7", "/%c5%a77", true},
              {"/{a}{b}", "/%3A", false},          {"/{a}{b}", "/%3A%3A", true},
              {"/{a}{b}", "/%C3%A9", false},       {"/{a}{b}", "/%C3%A9%C3%A9", true}};
  for (const auto& [pattern, path, expected_match] : rows) {
    EXPECT_EQ(matches(PathTemplate::parse(pattern)->strict, normalize_strict(path)), expected_match)
        << pattern << " on " << path;
  }
}

TEST(PathTemplate, DenialMatchesEveryNormalFormOfAPath) {
  const struct {
    const char *pattern, *path, *outcome;
  } rows[] = {{"/x/r{n}", "/x/r%CC%87", "deny"},  // NFKC would join the r and the dot
              {"/x/r{n}", "/X/R%CC%87", "deny"},
              {"/x/r{n}", "/x/%2572%25CC%2587", "deny"},         // decoded twice
              {"/x/r{n}", "/%EF%BD%98/r%CC%87", "deny"},         // a full-width x
              {"/x/r{n}", "/x/r%E2%80%8B", "deny"},              // an invisible character
              {"/%C3%A9{n}", "/%C3%89%CC%A3", "deny"},           // marks that NFKC would swap
              {"/%E1%84%80{n}", "/%E1%84%80%E1%85%A1", "deny"},  // Hangul letters
              {"/a%25{n}", "/a%2541", "deny"},  // an escape across the literal's end
              {"/x/r", "/x/r%CC%87", "allow"},
              {"/x/r{n}", "/x/s%CC%87", "allow"}};
  for (const auto& [pattern, path, outcome] : rows) {
    const auto policy = testing::load_or_throw(testing::build_shop_policy(
        fmt::format("allowed_methods: [GET]\ndenied_operations: [{{path: '{}'}}]", pattern)));
    EXPECT_EQ(testing::get_outcome(*policy, testing::make_shop_call("GET", path)), outcome)
        << pattern << " on " << path;
  }
}

}  // namespace
}  // namespace holdpoint::policy
