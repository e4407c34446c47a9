#include "policy/analysis/lint.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "policy/yaml/parse.hpp"
#include "tests/policy/policy_support.hpp"

namespace holdpoint::policy {
namespace {

std::string get_warnings(const std::string& lines) {
  const auto text = testing::build_shop_policy("allowed_methods: [GET, POST]\n" + lines);
  yaml::Diagnostics diagnostics("f");
  return format_warnings(
      lint_policy(*testing::load_or_throw(text), *yaml::parse_document(text, diagnostics), "f"));
}

std::string build_rule(const std::string& covers, const std::string& approver = "requester") {
  return "\n  - {required_for: {" + covers + "}, approvers: ['" + approver + "']}";
}

const std::string large_payment_entry = "{path: /pay, when: [{field: body.n, gt: 5}]}";

TEST(PolicyCheck, WarnsOnceOfEachLikelyMistake) {
  const std::pair<std::string, std::string> rows[] = {
      {"approval:" + build_rule("methods: [POST]") +
           build_rule("operations: [{path: /a, methods: [POST]}]"),
       "f:8:9: warning: rule 1 can never apply: rule 0 (line 7) comes first and also covers POST "
       "/a"},
      {"approval:" + build_rule("operations: [" + large_payment_entry + "]") +
           build_rule("operations: [{path: /pay, when: [{field: body.n, gt: 50}]}]"),
       "rule 1 can never apply"},
      {"approval:" + build_rule("operations: [{path: '/a/{x}'}]") +
           build_rule("operations: [{path: /a/b}, {path: /c}]"),
       "this part of rule 1 can never apply"},
      {"redact: ['*_token']", "so \"*_token\" masks nothing"},
      {"redact: ['*.pin']", "so \"*.pin\" masks nothing"},
      {"redact: ['[]']", "so \"[]\" masks nothing"},
      {"redact: [pan]\nallowed_operations: [{path: '/cards/{pan}'}]", "redact does not mask {pan}"},
      {"approval:" + build_rule("methods: [DELETE]"), "it gates any DELETE, which is not allowed"},
      {"approval:" + build_rule("methods: [POST, PUT]"), "gates PUT, which is not allowed"},
      {"allowed_operations: [{path: /refunds}]\napproval:" +
           build_rule("operations: [{path: /refund}]"),
       "it gates /refund, which is not allowed: allowed_operations lacks it"},
      {"denied_operations: [{path: /a/**}]\napproval:" + build_rule("operations: [{path: /a}]"),
       "it is denied"},
      {"allowed_operations: [{operationId: a}]",
       "operationId \"a\" is unresolved, so this entry allows nothing"},
      {"denied_operations: [{operationId: a}]", "so this entry denies any call"},
      {"approval:" + build_rule("operations: [{operationId: a, methods: [POST]}]"),
       "so this entry gates any POST"},
      {"approval:" + build_rule("operations: [" + large_payment_entry + "]", "role:cfo") +
           build_rule("methods: [POST]"),
       "a call without body.n is refused as ambiguous, since rule 1 (line 8) has other deciders"},
      {"allowed_operations: [{path: /a, methods: [PUT]}]", "allowed_methods lacks PUT"},
      {"allowed_operations: [{path: /menü}]", "encode its path too"},
      {"protocol: mcp\napproval:" + build_rule("methods: [POST]"), "also gates initialize"},
      {"graphql: {path: /graphql}\napproval:" + build_rule("methods: [POST]"),
       "also gates GraphQL queries"},
      {"protocol: git\napproval:" + build_rule("methods: [POST]"), "are both POST requests"},
      {"websocket: true", "messages that no rule reads"},
      {"timeouts_ms: {read: 0100}", "f:6:25: warning: 0100 is read as 64"},
      {"denied_operations: [{when: [{field: body.to, in: [SE, NO]}]}]", "NO is read as false"},
      {"denied_operations: [{when: [{field: header.Holdpoint-Tool, equals: a}]}]",
       "never forwarded"},
      {"denied_operations: [{path: /a/**, summary: '{header.authorization}'}]",
       "the caller's own credential"},
      {"approval:" + build_rule("methods: [POST]", "role:“cfo”"), "curly quotes are part"},
      {"openapi: no-such-file.yaml", "the openapi file of shop is not used"},
  };
  for (const auto& [lines, warning] : rows) {
    const std::string warnings = get_warnings(lines);
    EXPECT_THAT(warnings, ::testing::HasSubstr(warning));
    EXPECT_EQ(std::ranges::count(warnings, '\n'), 1) << warnings;
  }
}

TEST(PolicyCheck, ReportsNoWarningForCorrectPolicies) {
  const std::string absent = "{path: /pay, when: [{field: body.n, present: false}]}";
  for (const std::string& lines : {
           "approval:" + build_rule("methods: ['*']"),
           std::string("auth: forward\nforward_header: Holdpoint-Credential"),
           std::string("pagination: {page_size_param: n, max_page_size: 07}"),
           "approval:" + build_rule("operations: [{path: /a}]", "role:cfo") +
               build_rule("methods: [POST]"),
           "approval:" +
               build_rule(fmt::format("operations: [{}, {}]", large_payment_entry, absent),
                          "role:cfo") +
               build_rule("methods: [POST]"),
           "approval:" + build_rule("operations: [" + large_payment_entry + "]") +
               build_rule("methods: [POST]"),
           "approval:" + build_rule("operations: [" + large_payment_entry + "]", "role:cfo") +
               build_rule("operations: [{path: /b}]"),
           "allowed_operations: [{path: /a/b}]\napproval:" +
               build_rule("operations: [{path: '/a/{x}'}]"),
           "protocol: mcp\nallowed_operations: [{tool: a}]\napproval:" +
               build_rule("operations: [{rpc_method: tools/call}]"),
       }) {
    EXPECT_EQ(get_warnings(lines), "") << lines;
  }
}

}  // namespace
}  // namespace holdpoint::policy
