#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "policy/analysis/diff.hpp"
#include "tests/policy/policy_support.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::string_view refund_budget =
    "name: refunds, applies_to: {operations: [{path: /refunds}]}, sum: body.amount, max: 100, "
    "window_s: 60, per: agent";

std::string edit_refund_budget(std::string_view from = "", std::string_view to = "") {
  std::string keys(refund_budget);
  keys.replace(keys.find(from), from.size(), to);
  return testing::build_shop_policy(
      fmt::format("allowed_methods: [GET, POST]\nbudgets: [{{{}}}]", keys));
}

TEST(Budgets, ParsesAmountsExactlyAndRoundsUp) {
  for (const auto& [text, expected] :
       {std::pair("0", "0"), std::pair("-0", "0"), std::pair("49.99", "49.99"),
        std::pair("1e3", "1000"), std::pair("0.0000001", "0.000001"),
        std::pair("1e-400", "0.000001"), std::pair("1.9999999", "2"),
        std::pair("1e12", "1000000000000")}) {
    EXPECT_EQ(parse_amount(text).transform(format_amount), expected) << text;
  }
  for (const char* text : {"", "-0.0000001", "1000000000000.1", "1e400", "+1", " 1", "0x10"}) {
    EXPECT_EQ(parse_amount(text), std::nullopt) << text;
  }
}

TEST(Budgets, AddsEveryElementOfAWildcardPath) {
  const auto policy = testing::load_or_throw(edit_refund_budget("body.amount", "'body.a[*].n'"));
  const auto read_amount = [&](std::string body) {
    const auto call = testing::make_shop_call("POST", "/refunds", std::move(body));
    return evaluate_call(*policy, call).budgets.at(0).amount.transform(format_amount);
  };
  EXPECT_EQ(read_amount(R"({"a":[{"n":1.5},{"n":"2"}]})"), "3.5");
  for (const char* body : {R"({"a":[]})", R"({"a":[{"n":5},{"n":-4}]})", R"({"a":[{"n":5},{}]})",
                           R"({"a":[{"n":1e12},{"n":1}]})"}) {
    EXPECT_EQ(read_amount(body), std::nullopt) << body;
  }
}

TEST(Budgets, ReportsInvalidKeys) {
  const struct {
    std::string from, to, expected_message;
  } rows[] = {
      {"max: 100", "max: $100", "no separator or unit"},
      {"max: 100", "max: -1", "must be a number from 0"},
      {"max: 100", "max: 0.0000001", "at most 6 decimal places"},
      {"sum: body.amount, max: 100", "max: 1.5", "must be an integer"},
      {"body.amount", "caller.agent", "must name a number"},
      {"body.amount", "path.amount", "needs {amount} in this entry's path"},
      {", per: agent", "", "per"},
      {"per: agent", "per: agent, quorum: 2", "needs approvers"},
      {"per: agent", "per: agent, approvers: [requester], standing: {max_uses: 1, max_s: 1}",
       "no standing permission covers an excess"},
      {"/refunds", "'/refunds/:id'", "{id}"},
      {"name: refunds", std::string(refund_budget) + "}, {name: refunds",
       "repeats the budget name"},
  };
  for (const auto& [from, to, expected_message] : rows) {
    const auto policy = parse_policy(edit_refund_budget(from, to));
    ASSERT_FALSE(policy) << to;
    EXPECT_THAT(policy.error().message, ::testing::HasSubstr(expected_message));
  }
}

TEST(Budgets, DiffDetectsEachLooseningAndItsInverseAsTightening) {
  const auto strict = testing::load_or_throw(edit_refund_budget());
  const auto without = testing::build_shop_policy("allowed_methods: [GET, POST]");
  for (const std::string& text :
       {without, edit_refund_budget("max: 100", "max: 101"),
        edit_refund_budget("window_s: 60", "window_s: 59"),
        edit_refund_budget("per: agent", "per: agent, approvers: [requester]"),
        edit_refund_budget("per: agent", "per: agent, reconciled_restore: 2027-01-02T14:03:08Z")}) {
    const auto loose = testing::load_or_throw(text);
    EXPECT_NE(loose->hash, strict->hash);
    EXPECT_TRUE(has_loosening(compare_policies(*strict, *loose))) << text;
    EXPECT_FALSE(has_loosening(compare_policies(*loose, *strict))) << text;
  }
  for (const auto& [from, to] : {std::pair("name: refunds", "name: other"),
                                 std::pair("/refunds", "/other"), std::pair("agent", "api")}) {
    const auto edited = testing::load_or_throw(edit_refund_budget(from, to));
    EXPECT_TRUE(has_loosening(compare_policies(*strict, *edited))) << to;
  }
}

}  // namespace
}  // namespace holdpoint::policy
