#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "policy/match/base_url.hpp"
#include "policy/match/header_filter.hpp"
#include "tests/policy/policy_support.hpp"

namespace holdpoint::policy {
namespace {

using testing::build_shop_policy;
using ::testing::HasSubstr;
using testing::load_or_throw;

std::string get_load_error(const std::string& lines) {
  const auto loaded = parse_policy(build_shop_policy("allowed_methods: [GET, POST]\n" + lines));
  return loaded ? "loaded" : loaded.error().message;
}

TEST(PolicyLoad, ReportsAllErrorsWithPositionsAndSuggestions) {
  EXPECT_EQ(get_load_error(
                "Protocol: mcp\ndenied_operations: [{path: /a, metods: [GET]}, /b]\nhold_s:\n"),
            "api-policy.yaml:6:5: unknown key \"Protocol\"; did you mean \"protocol\"?\n"
            "api-policy.yaml:7:36: unknown key \"metods\"; did you mean \"methods\"?\n"
            "api-policy.yaml:7:52: an item of denied_operations must be a map; did you mean "
            "{path: \"/b\"}?\n"
            "api-policy.yaml:8:5: hold_s has no value; it must be a whole number from 0 to 3600");
}

TEST(PolicyLoad, InvalidVariableNameIsNotEchoed) {
  const auto message = get_load_error("auth: bearer\ntoken_env: sk-live-123");
  EXPECT_THAT(message, HasSubstr("token_env must be the name of an environment variable"));
  EXPECT_THAT(message, ::testing::Not(HasSubstr("sk-live")));
}

TEST(PolicyLoad, RejectsInvalidKeyValues) {
  const std::string rule = "approval: {required_for: {methods: [POST]}, ";
  const std::string when = "denied_operations: [{path: /a, when: [";
  const std::pair<std::string, std::string> rows[] = {
      {"auth: header\ntoken_env: K", "needs the key \"token_header\""},
      {"auth: basic\nusername_env: U", "needs the key \"password_env\""},
      {"auth: oauth2\noauth2: {client_id_env: A}", "needs the key \"token_url_env\""},
      {"auth: Bearer", "did you mean \"bearer\"?"},
      {"username_env: U", "belongs only with auth: basic"},
      {"auth: forward\nrequester_header: authorization", "carries the credential"},
      {"idempotency_header: Holdpoint-Call", "never forwarded"},
      {"denied_operations: [{tool: a}]", "belongs only with protocol: mcp"},
      {"protocol: mcp\ndenied_operations: [{tool: a, rpc_method: ping}]", "must be tools/call"},
      {"protocol: graphql\ndenied_operations: [{graphql: {}}]", "needs type, field or both"},
      {"allowed_operations: [{summary: Anything}]", "must say which calls it means"},
      {when + "]}]", "when must not be empty"},
      {when + "{field: amount, gt: 1}]}]", "must be body.NAME"},
      {when + "{field: body.a}]}]", "needs one of equals"},
      {when + "{field: body.a, gt: 1, lt: 5}]}]", "more than one test"},
      {when + "{field: body.a, gt: '1,000'}]}]", "must be a number"},
      {when + "{field: body.a, in: []}]}]", "in must not be empty"},
      {when + "{field: body.a, equals: [1]}]}]", "equals must be text"},
      {when + "{field: body.a, matches: '('}]}]", "not an RE2 pattern"},
      {when + "{field: path.id, equals: 1}]}]", "path.id needs {id} in this entry's path"},
      {rule + "approvers: [requester], quorum: 2}", "can never be met"},
      {rule + "approvers: ['role:a'], quorum: 2, standing: {max_uses: 1, max_s: 1}}",
       "only with quorum: 1"},
      {rule + "approvers: [requester], standing: {max_uses: 1}}", "needs the key \"max_s\""},
      {rule + "approvers: [requester], priority: urgent}", "one of high, normal, low"},
      {rule + "approvers: [requester], summary: 'Pay {amount}'}",
       "has \"amount\", which must be body.NAME"},
      {rule + "approvers: [requester], summary: 'Pay {body.a'}", "a brace with no partner"},
      {rule + "approvers: [role: lead]}", "with no space after the colon"},
  };
  for (const auto& [lines, message] : rows)
    EXPECT_THAT(get_load_error(lines), HasSubstr(message)) << lines;
}

TEST(PolicyLoad, OperationIdResolvesFromOtherEntriesAndKeepsConditions) {
  const auto policy = load_or_throw(build_shop_policy(R"(
allowed_methods: ["*"]
allowed_operations:
  - {operationId: pay, path: /pay, methods: [POST, PUT]}
  - {operationId: pay, path: /v2/pay, methods: [POST]}
  - {operationId: list, path: /list, methods: [GET]}
denied_operations: [{operationId: pay, methods: [PUT]}]
approval:
  required_for: {operations: [{operationId: pay, when: [{field: body.n, gt: 5}]}]}
  approvers: [requester])"));
  const auto get_outcome = [&](const char* method, const char* path, const char* body) {
    return testing::get_outcome(*policy, testing::make_shop_call(method, path, body));
  };
  EXPECT_EQ(get_outcome("POST", "/pay", "n=6"), "gate 0");
  EXPECT_EQ(get_outcome("POST", "/v2/pay", "n=6"), "gate 0");
  EXPECT_EQ(get_outcome("POST", "/pay", "n=5"), "allow");
  EXPECT_EQ(get_outcome("PUT", "/pay", "n=5"), "deny");
  EXPECT_EQ(get_outcome("GET", "/list", ""), "allow");
}

TEST(PolicyLoad, DenialOfLegacyA2aNameIgnoresCaseAndVersion) {
  const auto policy = load_or_throw(build_shop_policy(R"(
auth: forward
protocol: a2a
a2a: {path: /peer}
allowed_methods: [POST]
denied_operations: [{a2a_operation: approve}, {rpc_method: Tasks/Cancel}])"));
  for (const std::string method : {"tasks/cancel", "TASKS/CANCEL", "CancelTask", "GetTask"}) {
    const auto body = R"({"jsonrpc": "2.0", "id": 1, "method": ")" + method + "\"}";
    EXPECT_EQ(testing::get_outcome(*policy, testing::make_shop_call("POST", "/peer", body)),
              method == "GetTask" ? "allow" : "deny");
  }
}

TEST(PolicyHashes, DependOnSemanticsAndNotFormatting) {
  const auto compute_hashes = [](const std::string& first_rule, const std::string& extra_keys) {
    const auto policy = load_or_throw(
        build_shop_policy("allowed_methods: [POST]\napproval:\n  - " + first_rule +
                          "\n  - {required_for: {methods: [POST]}, approvers: [requester]}") +
        extra_keys);
    const Api& api = *policy->find_api("shop");
    return std::array{policy->hash, api.hash, api.rules[0].hash, api.rules[1].hash};
  };
  const std::string rule =
      "{required_for: {operations: [{path: /a}, {path: /b}]}, approvers: [requester, 'role:a']";
  const auto base = compute_hashes(rule + "}", "");
  const auto compare_with_base = [&](const std::array<std::string, 4>& other) {
    std::string marks;
    for (std::size_t i = 0; i < base.size(); ++i) marks += other[i] == base[i] ? '=' : '!';
    return marks;
  };
  EXPECT_EQ(compare_with_base(
                compute_hashes("{approvers: ['role:a', requester], timeout_s: 900, required_for: "
                               "{operations: [{path: /b/}, {path: /a}]}}",
                               "    description: Shop\n")),
            "====");
  EXPECT_EQ(compare_with_base(compute_hashes(
                rule + "}", "  mail: {base_url_env: M, auth: none, allowed_methods: [GET]}")),
            "!===");
  EXPECT_EQ(compare_with_base(compute_hashes(rule + "}", "    revision: 2\n")), "!!==");
  EXPECT_EQ(compare_with_base(compute_hashes(rule + ", quorum: 2}", "")), "!!!=");
}

TEST(BaseUrls, KeepPrefixAndRequireTlsForCredentials) {
  const std::pair<const char*, const char*> rows[] = {
      {"https://API.example.com:443/v1/", "https://api.example.com/v1"},
      {"http://127.0.0.1:8080", "http://127.0.0.1:8080"},
      {"http://[::1]:81/", "http://[::1]:81"},
      {"http://orders", "http://orders"},
      {"http://orders.prod.svc.cluster.local", "http://orders.prod.svc.cluster.local"},
      {"http://api.example.com", "plain HTTP"},
      {"http://10.0.0.1", "plain HTTP"},
      {"http://[2001:db8::1]", "plain HTTP"},
      {"http://3221225985", "plain HTTP"},
      {"http://127.0.0.1.example.com", "SHOP_URL (the base URL of shop) would carry"},
      {"https://10.0.0.1.nip.io:8443/v1", "https://10.0.0.1.nip.io:8443/v1"},
      {"https://user:pw@example.com", "may not hold a user"},
      {"https://example.com?a=1", "may not hold"},
      {"https://example.com:70000", "port from 1 to 65535"},
      {"example.com/v1", "absolute http or https URL"},
      {"ftp://example.com", "absolute http or https URL"}};
  Api api{.name = "shop", .base_url_env = "SHOP_URL", .auth = {.mode = Auth::Mode::bearer}};
  for (const auto& [value, expected] : rows) {
    const auto url = parse_base_url(api, value);
    if (std::string_view(expected).starts_with("http")) {
      EXPECT_EQ(url ? url->text : url.error().message, expected);
    } else {
      EXPECT_THAT(url ? url->text : url.error().message, HasSubstr(expected)) << value;
    }
  }
  api.allow_http = true;
  EXPECT_TRUE(parse_base_url(api, "http://api.example.com"));
}

TEST(HeaderFilters, DropConnectionListedAndGatewaySetHeaders) {
  const Api api{.auth = {.header = "X-Key"}, .requester_header = "X-User"};
  const HeaderView headers[] = {{"Connection", "keep-alive"}, {"connection", "close, X-Hop"}};
  const HeaderFilter filter(api, headers);
  for (const auto* name :
       {"x-hop", "X_Hop", "x_key", "X-USER", "x_forwarded_for", "TE", "Holdpoint-Run"}) {
    EXPECT_FALSE(filter.is_forwarded(name)) << name;
  }
  for (const auto* name : {"Accept", "X-Keys", "X-Forwarded", "Tea"})
    EXPECT_TRUE(filter.is_forwarded(name)) << name;
}

}  // namespace
}  // namespace holdpoint::policy
