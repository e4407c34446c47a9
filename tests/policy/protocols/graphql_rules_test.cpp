#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "policy/base/json_writer.hpp"
#include "tests/policy/policy_support.hpp"

namespace holdpoint::policy {
namespace {

std::shared_ptr<const Policy> load_mixed_policy() {
  return testing::load_or_throw(testing::build_shop_policy(R"(
graphql: {path: /graphql}
allowed_methods: [GET, POST]
redact: [secret]
allowed_operations: [{path: "/repos/**"}, {graphql: {type: query}}, {graphql: {field: "pay*"}}]
approval:
  required_for:
    operations:
      - graphql: {field: pay}
        when: [{field: graphql.arguments.input.amount, gt: 100}]
        summary: "Pay {graphql.arguments.input}"
  approvers: [requester])"));
}

SampleCall make_graphql_call(std::string_view query, std::string_view variables = "null") {
  std::string body;
  JsonWriter(body)
      .begin_object()
      .write_field("query", query)
      .write_key("variables")
      .write_raw(variables)
      .end_object();
  return testing::make_shop_call("POST", "/graphql", body);
}

TEST(GraphqlPath, OnlyThatPathIsReadAsGraphql) {
  const auto policy = load_mixed_policy();
  const std::array<std::string, 3> cases[] = {
      {"/repos/a/releases", R"({"tag_name": "v1"})", "allow"},
      {"/graphql", R"({"tag_name": "v1"})", "deny"},
      {"/graphql/", R"({"query": "{ viewer }"})", "allow"},
      {"/graphql", R"({"query": "mutation { wipe }"})", "deny"},
      {"/other", R"({"query": "{ viewer }"})", "deny"}};
  for (const auto& [path, body, expected] : cases) {
    EXPECT_EQ(testing::get_outcome(*policy, testing::make_shop_call("POST", path, body)), expected)
        << path << body;
  }
  EXPECT_TRUE(must_buffer(*policy->find_api("shop"), {"POST", "/graphql"}));
  EXPECT_FALSE(must_buffer(*policy->find_api("shop"), {"POST", "/repos/a/assets"}));
}

TEST(GraphqlPath, OtherSpellingsOfThePathAreDenied) {
  const auto policy = testing::load_or_throw(
      testing::build_shop_policy("graphql: {path: /graphql}\nallowed_methods: [POST]"));
  for (const auto* path : {"/GraphQL", "/graphql.json", "/graphql/x", "/%2567raphql"}) {
    EXPECT_EQ(testing::get_outcome(*policy,
                                   testing::make_shop_call("POST", path, R"({"query": "{ a }"})")),
              "deny")
        << path;
  }
}

TEST(GraphqlArguments, ConditionsReadLiteralsVariablesAndDefaults) {
  const auto policy = load_mixed_policy();
  const std::array<std::string, 3> cases[] = {
      {"mutation { pay(input: {amount: 5}) }", "null", "allow"},
      {"mutation { pay(input: {note: \"amount: 1)\" # amount: 1\n amount: 5e2}) }", "null", "gate"},
      {"mutation { pay(input: {amount: 500}) }", R"({"input": {"amount": 1}})", "gate"},
      {"mutation($i: I) { pay(input: $i) }", R"({"i": {"amount": 5}})", "allow"},
      {"mutation($i: I) { pay(input: $i) }", R"({"i": {"amount": 500}})", "gate"},
      {"mutation($i: I) { pay(input: $i) }", R"("{\"i\": {\"amount\": 5}}")", "allow"},
      {"mutation($n: Int = 500) { pay(input: {amount: $n}) }", "{}", "gate"},
      {"mutation($n: Int = 500) { pay(input: {amount: $n}) }", R"({"n": 5})", "allow"},
      {"mutation { a: pay(input: {amount: 5}) b: pay(input: {amount: 500}) }", "null", "gate"},
      {"mutation($n: Int) { ...F } fragment F on M { pay(input: {amount: $n}) }", R"({"n": 500})",
       "gate"},
      {"mutation { pay(input: {amount: 5}) { pay(input: {amount: 500}) } }", "null", "allow"},
      {"mutation { pay }", "null", "indeterminate"},
      {"mutation($n: Int) { pay(input: {amount: $n}) }", "{}", "indeterminate"},
      {"mutation($n: Int) { pay(input: {amount: $n}) }", R"({"n": 5, "n": 500})", "indeterminate"},
      {"mutation($n: Int = 5) { pay(input: {amount: $n}) }", "[500]", "indeterminate"},
      {"mutation($n: Int = $n) { pay(input: {amount: $n}) }", "{}", "indeterminate"},
      {"mutation($n: Int = 5, $n: Int = 500) { pay(input: {amount: $n}) }", "{}", "indeterminate"},
      {"mutation { pay(input: {amount: 5, amount: 500}) }", "null", "indeterminate"}};
  for (const auto& [query, variables, expected] : cases) {
    const Verdict verdict = evaluate_call(*policy, make_graphql_call(query, variables));
    EXPECT_EQ(verdict.is_indeterminate ? "indeterminate" : to_string(verdict.kind), expected)
        << query << ' ' << variables << ' ' << verdict.reason;
  }
}

TEST(GraphqlArguments, SummaryShowsTheGatedFieldWithRedaction) {
  const auto call = make_graphql_call(
      "mutation($s: String) { a: pay(input: {amount: 1}) b: pay(input: {amount: 500, secret: $s, "
      "kind: WIRE, to: [-1-2], note: \"\"\"\n    a\n      \\\"\"\"b\n  \"\"\"}) }",
      R"({"s": "hunter2"})");
  EXPECT_EQ(
      evaluate_call(*load_mixed_policy(), call).summary,
      R"(Pay {"amount":500,"secret":"[redacted]","kind":"WIRE","to":[-1,-2],"note":"a\n  \"\"\"b"})");
}

TEST(GraphqlArguments, ExcessiveVariableExpansionIsIndeterminate) {
  std::string query = "mutation($v: String) { pay(input: {amount: 1, to: [";
  for (int i = 0; i < 1000; ++i) query += "$v ";
  const auto call =
      make_graphql_call(query + "]}) }", R"({"v": ")" + std::string(10'000, 'x') + "\"}");
  EXPECT_TRUE(evaluate_call(*load_mixed_policy(), call).is_indeterminate);
}

}  // namespace
}  // namespace holdpoint::policy
