#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/policy/policy_support.hpp"

namespace holdpoint::policy {
namespace {

std::string get_scalar_error(const std::string& lines) {
  const auto loaded = parse_policy(testing::build_shop_policy("allowed_methods: [GET]\n" + lines));
  return loaded ? "" : loaded.error().message;
}

TEST(PolicyScalars, ReadsLeadingZeroAsOctal) {
  const auto policy =
      testing::load_or_throw(testing::build_shop_policy("allowed_methods: [GET]\nhold_s: 060"));
  EXPECT_EQ(policy->find_api("shop")->hold, std::chrono::seconds(48));
  EXPECT_THAT(get_scalar_error("hold_s: 09"), ::testing::HasSubstr("no leading zero"));
  EXPECT_THAT(
      get_scalar_error(
          "approval: {required_for: {methods: [GET]}, approvers: [requester], timeout_s: 030}"),
      ::testing::HasSubstr("no leading zero"));
}

TEST(PolicyScalars, RejectsBooleansAndNumbersAsStrings) {
  for (const char* lines : {"openapi: 3.0", "description: yes", "auth: bearer\ntoken_env: true",
                            "denied_operations: [{operationId: 5}]",
                            "pagination: {page_size_param: 50, max_page_size: 50}"}) {
    EXPECT_THAT(get_scalar_error(lines), ::testing::HasSubstr("must be text, and")) << lines;
  }
  EXPECT_EQ(get_scalar_error("description: 'yes'\nrevision: 2"), "");
}

TEST(PolicyScalars, ReportsThousandsSeparatorInFlowMap) {
  EXPECT_THAT(get_scalar_error("limits: {rate_per_minute: 1,000}"),
              ::testing::HasSubstr("without commas"));
}

}  // namespace
}  // namespace holdpoint::policy
