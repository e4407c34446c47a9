#include <gtest/gtest.h>
#include <zlib.h>

#include "policy/base/bytes.hpp"
#include "tests/policy/policy_support.hpp"

namespace holdpoint::policy {
namespace {

using testing::build_shop_policy;
using testing::get_outcome;
using testing::load_or_throw;
using testing::make_shop_call;

std::shared_ptr<const Policy> load_gated_policy(const std::string& entry,
                                                const std::string& extra_keys = "") {
  return load_or_throw(
      build_shop_policy("allowed_methods: [GET, POST]\napproval: {required_for: {operations: [" +
                        entry + "]}, approvers: [requester]}\n" + extra_keys));
}

// Returns "yes", "no" or "indeterminate": the result of `condition` in a gate.
std::string evaluate_condition(const std::string& condition, const SampleCall& call) {
  const auto policy = load_gated_policy("{path: '/pay/{id}', when: [" + condition + "]}");
  const Verdict verdict = evaluate_call(*policy, call);
  if (verdict.kind == Verdict::Kind::deny) return verdict.reason;
  return verdict.rule == nullptr ? "no" : verdict.is_indeterminate ? "indeterminate" : "yes";
}

std::string deflate_text(const std::string& text) {
  uLongf size = compressBound(text.size());
  std::string bytes(size, '\0');
  compress(as_unsigned_bytes(bytes), &size, as_unsigned_bytes(text), text.size());
  return bytes.substr(0, size);
}

TEST(Conditions, EveryEncodingOfALargeAmountIsGated) {
  const Header json{"Content-Type", "application/json"},
      form{"Content-Type", "application/x-www-form-urlencoded"};
  const struct {
    std::string body;
    Headers headers;
    std::string expected_result;
    std::string query;
  } rows[] = {
      {R"({"amount": 1000})", {}, "no"},
      {"amount=999.99", {}, "no"},
      {R"({"amount": 5000})", {}, "yes"},
      {R"({"amount": "5000"})", {}, "yes"},
      {R"({"amount": 5e3})", {}, "yes"},
      {R"({"amount": 1000.000000000000000001})", {}, "yes"},
      {R"({"am\u006funt": 5000})", {}, "yes"},
      {"amount=5000", {}, "yes"},
      {deflate_text(R"({"amount": 5000})"), {json, {"Content-Encoding", "deflate"}}, "yes"},
      {"--b\r\nContent-Disposition: form-data; name=\"amount\"\r\n\r\n5000\r\n--b--\r\n",
       {{"Content-Type", "multipart/form-data; boundary=b"}},
       "yes"},
      {"", {}, "indeterminate"},
      {"{}", {}, "indeterminate"},
      {R"({"amount": 5000, "amount": 1})", {}, "indeterminate"},
      {R"({"amount": 1, "Amount": 5000})", {}, "indeterminate"},
      {"amount=1&amount=5000", {}, "indeterminate"},
      {"amount=1", {}, "indeterminate", "?amount=5000"},
      {"amount=0777", {}, "indeterminate"},
      {R"({"amount": "5,000"})", {}, "indeterminate"},
      {R"({"amount": [5000]})", {}, "indeterminate"},
      {R"({"amount": null})", {}, "indeterminate"},
      {R"({"amount": 1e99999999999})", {}, "indeterminate"},
      {R"({"amount": 1,})", {}, "indeterminate"},
      {R"({"amount": 1})", {{"Content-Type", "text/plain"}}, "indeterminate"},
      {R"({"amount": 1})", {{"Content-Type", ""}}, "indeterminate"},
      {R"({"amount": 5000, "x": "&amount=1&"})", {form}, "indeterminate"},
  };
  for (const auto& [body, headers, expected_result, query] : rows) {
    EXPECT_EQ(evaluate_condition("{field: body.amount, gt: 1000}",
                                 make_shop_call("POST", "/pay/1" + query, body, headers)),
              expected_result)
        << body;
  }
}

TEST(Conditions, EachTestReturnsYesNoOrIndeterminate) {
  const struct {
    std::string test, value, expected_result;
  } rows[] = {
      {"equals: 10", "1e1", "yes"},
      {"equals: 10", "\"10.0\"", "yes"},
      {"equals: 10", "\"ten\"", "indeterminate"},
      {"equals: 9007199254740993", "9007199254740992", "no"},
      {"equals: 0", "-0.0", "yes"},
      {"equals: usd", "\"usd\"", "yes"},
      {"equals: usd", "\"eur\"", "no"},
      {"equals: usd", "1", "indeterminate"},
      {"equals: '1.10'", "\"1.1\"", "indeterminate"},
      {"equals: true", "\"true\"", "yes"},
      {"equals: yes", "false", "no"},
      {"equals: true", "1", "indeterminate"},
      {"in: [a, b]", "\"b\"", "yes"},
      {"not_in: [a, b]", "\"b\"", "no"},
      {"not_in: [a]", "\"c\"", "yes"},
      {"not_in: [a]", "{}", "indeterminate"},
      {"gte: -1.5", "-1.50", "yes"},
      {"gt: -1.5", "-2", "no"},
      {"lt: 0.1", "0.09", "yes"},
      {"lte: 100", "100.01", "no"},
      {"lt: 100", "100", "no"},
      {"lt: 1", "true", "indeterminate"},
      {"matches: 'a+'", "\"aa\"", "yes"},
      {"matches: 'a+'", "\"aab\"", "no"},
      {"matches: '.*DROP.*'", R"("x\nDROP")", "indeterminate"},
      {"present: true", "{}", "yes"},
      {"present: false", "0", "no"},
      {"present: false", "null", "indeterminate"},
  };
  for (const auto& [test, value, expected_result] : rows) {
    EXPECT_EQ(
        evaluate_condition("{field: body.a.b, " + test + "}",
                           make_shop_call("POST", "/pay/1", R"({"a": {"b": )" + value + "}}")),
        expected_result)
        << test << " on " << value;
  }
  EXPECT_EQ(
      evaluate_condition("{field: body.a, present: false}", make_shop_call("POST", "/pay/1", "{}")),
      "yes");
  EXPECT_EQ(evaluate_condition("{field: body.a, gt: 1}, {field: body.b, gt: 1}",
                               make_shop_call("POST", "/pay/1", "b=1")),
            "no");
}

TEST(Conditions, ReadTheQueryHeadersPathAndCaller) {
  const struct {
    std::string condition, target;
    Headers headers;
    std::string expected_result;
  } rows[] = {
      {"query.mode, equals: a b", "/pay/1?mode=a+b", {}, "yes"},
      {"query.mode, equals: a", "/pay/1?mode=b&mode=a", {}, "indeterminate"},
      {"header.X-Mode, equals: live", "/pay/1", {{"x-mode", "live"}}, "yes"},
      {"header.X-Mode, equals: live",
       "/pay/1",
       {{"X-Mode", "test"}, {"X_Mode", "live"}},
       "indeterminate"},
      {"header.X-Dry-Run, present: false", "/pay/1", {{"X-Dry-Run", "1"}}, "no"},
      {"header.X-Dry-Run, present: false",
       "/pay/1",
       {{"X-Dry-Run", "1"}, {"Connection", "x-dry-run"}},
       "yes"},
      {"header.Holdpoint-Tool, present: true", "/pay/1", {{"Holdpoint-Tool", "a"}}, "no"},
      {"header.x-api-key, equals: k", "/pay/1", {{"X-Api-Key", "k"}}, "indeterminate"},
      {"header.x_api_key, equals: k", "/pay/1", {{"X-Api-Key", "k"}}, "indeterminate"},
      {"path.id, equals: acme", "/pay/%61cme/", {}, "yes"},
      {"path.id, equals: acme", "/pay/Other", {}, "no"},
      {"path.id, equals: acme", "/pay/ACME", {}, "indeterminate"},
      {"path.id, equals: acme", "/pay/%2561cme", {}, "indeterminate"},
      {"path.id, equals: acme", "/PAY/other", {}, "indeterminate"},
      {"caller.agent, in: [bot]", "/pay/1", {}, "yes"},
      {"caller.requester, equals: alice", "/pay/1", {}, "indeterminate"},
  };
  for (const auto& [condition, target, headers, expected_result] : rows) {
    SampleCall call = make_shop_call("GET", target, "", headers);
    call.agent = "bot";
    EXPECT_EQ(evaluate_condition("{field: " + condition + "}", call), expected_result)
        << condition << " on " << target;
  }
}

TEST(Conditions, AmbiguousPlaceholderSplitIsIndeterminate) {
  const auto policy =
      load_gated_policy("{path: '/f/{name}.{ext}', when: [{field: path.ext, equals: exe}]}");
  EXPECT_EQ(get_outcome(*policy, make_shop_call("GET", "/f/a.txt")), "allow");
  EXPECT_EQ(get_outcome(*policy, make_shop_call("GET", "/f/a.exe")), "gate 0");
  EXPECT_TRUE(evaluate_call(*policy, make_shop_call("GET", "/f/a.b.exe")).is_indeterminate);
}

TEST(Conditions, WildcardFieldRequiresAllValuesInAllowsAndAnyInGates) {
  const auto policy =
      load_gated_policy("{when: [{field: 'body.items[*].n', gt: 5}]}",
                        "allowed_operations: [{when: [{field: 'body.items[*].n', lt: 10}]}]");
  const std::pair<const char*, const char*> rows[] = {
      {R"({"items": [{"n": 1}, {"n": 2}]})", "allow"},
      {R"({"items": [{"n": 1}, {"n": 6}]})", "gate 0"},
      {R"({"items": [{"n": 1}, {"n": 10}]})", "deny"},
      {R"({"items": [{"n": 1}, {}]})", "deny"},
      {"items[0][n]=1&items[1][n]=6", "gate 0"}};
  for (const auto& [body, expected] : rows)
    EXPECT_EQ(get_outcome(*policy, make_shop_call("POST", "/", body)), expected) << body;
}

TEST(Gates, EvaluatesEachRootFieldOfTheSelectedGraphqlOperation) {
  const auto policy = load_or_throw(build_shop_policy(R"(
protocol: graphql
allowed_methods: [POST]
allowed_operations: [{graphql: {type: query}}, {graphql: {field: pay}}, {graphql: {field: tag}}]
approval:
  - {required_for: {operations: [{graphql: {type: mutation, field: pay}}]}, approvers: ["role:cfo"]}
  - {required_for: {operations: [{graphql: {type: mutation}}]}, approvers: [requester]})"));
  const std::pair<const char*, const char*> rows[] = {
      {R"("query A { pay } mutation B { pay }", "operationName": "A")", "allow"},
      {R"("query A { pay } mutation B { pay }", "operationName": "B")", "gate 0"},
      {R"("query A { pay } mutation B { pay }")", "deny"},
      {R"("mutation { ...F } fragment F on Mutation { tag: pay }")", "gate 0"},
      {R"("mutation { tag }")", "gate 1"},
      {R"("mutation { tag pay }")", "deny"},
      {R"("mutation { tag wipe }")", "deny"}};
  for (const auto& [query, expected] : rows) {
    EXPECT_EQ(
        get_outcome(*policy, make_shop_call("POST", "/", fmt::format(R"({{"query": {}}})", query))),
        expected)
        << query;
  }
}

TEST(Gates, SampleCallWithUnencodedQueryIsDenied) {
  const auto policy = load_gated_policy("{path: /pay}");
  EXPECT_EQ(get_outcome(*policy, make_shop_call("GET", "/a?x=1#top")), "deny");
  EXPECT_EQ(get_outcome(*policy, make_shop_call("GET", "/a?x=a b")), "deny");
  EXPECT_EQ(get_outcome(*policy, make_shop_call("GET", "/a?x=a%20%23")), "allow");
}

TEST(Gates, SummaryIsRenderedAndRedacted) {
  const auto policy = load_gated_policy(
      "{path: '/pay/{id}', summary: '{{{path.id}}} {body.n} {body.card} {header.Pin} {body.x} "
      "{caller.agent}'}",
      "redact: [CVC, pin]");
  SampleCall call = make_shop_call(
      "POST", "/pay/a%20b", R"({"n": 9007199254740993, "card": {"cvc": 123}})", {{"Pin", "4"}});
  call.agent = "{body.card.cvc}";
  EXPECT_EQ(
      evaluate_call(*policy, call).summary,
      R"({a b} 9007199254740993 {"cvc":"[redacted]"} [redacted] (not given) {body.card.cvc})");
}

TEST(Gates, EncodedSlashMatchesAsDataAndAsSeparator) {
  const std::string lines = "denied_operations: [{path: '/p/{id}/keys'}]\n";
  const auto policy = load_gated_policy("{path: '/p/{id}/merge'}", lines + "encoded_slashes: true");
  const std::pair<const char*, const char*> rows[] = {
      {"/p/a%2Fb", "allow"},   {"/p/a%2Fb/merge", "gate 0"},  {"/p/a%2fmerge", "gate 0"},
      {"/p/a%2Fkeys", "deny"}, {"/p/a%2F..%2Fb", "deny"},     {"/p/a%2F%2Fb", "deny"},
      {"/p/a%252Fb", "deny"},  {"/p/a%EF%BC%8Fkeys", "deny"}, {"/p/a/%E2%80%8B/keys", "deny"}};
  for (const auto& [path, expected] : rows)
    EXPECT_EQ(get_outcome(*policy, make_shop_call("GET", path)), expected) << path;
  EXPECT_EQ(get_outcome(*load_gated_policy("{path: /x}"), make_shop_call("GET", "/p/a%2Fb")),
            "deny");
}

TEST(Gates, DeniesSegmentWithOver256CombiningMarks) {
  std::string path = "/a";
  for (int i = 0; i < 256; ++i) path += "%CC%81";
  EXPECT_EQ(get_outcome(*load_gated_policy("{path: /x}"), make_shop_call("GET", path)), "allow");
  EXPECT_EQ(get_outcome(*load_gated_policy("{path: /x}"), make_shop_call("GET", path + "%CC%81")),
            "deny");
}

TEST(Gates, PageSizeParameterMayContainBrackets) {
  const auto policy = load_gated_policy(
      "{path: /x}", "pagination: {page_size_param: 'page[size]', max_page_size: 9}");
  EXPECT_EQ(get_outcome(*policy, make_shop_call("GET", "/?page[size]=9&page[number]=50")), "allow");
  for (const auto* query : {"page[size]=10", "a=1;PAGE%5Bsize%5D[]=10", "page[size]=-1",
                            "page[size]=99999999999999999999"}) {
    EXPECT_EQ(get_outcome(*policy, make_shop_call("GET", std::string("/?") + query)), "deny")
        << query;
  }
}

TEST(Buffering, IsRequiredOnlyIfTheVerdictDependsOnTheBody) {
  const auto policy = load_gated_policy(
      "{path: /pay}, {path: /maybe, when: [{field: body.a, present: true}]}",
      "denied_operations: [{path: /mail, when: [{field: body.to, equals: x}]}, {path: /no}]");
  const std::pair<const char*, bool> rows[] = {
      {"/pay", true}, {"/maybe", true}, {"/mail", true}, {"/upload", false}, {"/no", false}};
  for (const auto& [path, expected] : rows)
    EXPECT_EQ(must_buffer(*policy->find_api("shop"), {"POST", path}), expected) << path;
}

TEST(McpTools, AreHiddenOnlyIfEveryCallIsDenied) {
  const auto policy = load_or_throw(build_shop_policy(R"(
protocol: mcp
allowed_methods: [POST]
allowed_operations: [{tool: read, path: /mcp}, {tool: wipe, path: /mcp}, {tool: pay, path: /mcp}]
denied_operations: [{tool: WIPE}, {tool: pay, when: [{field: body.params.arguments.n, gt: 5}]}])"));
  const std::pair<const char*, bool> rows[] = {
      {"read", true}, {"pay", true}, {"wipe", false}, {"Read", false}, {"other", false}};
  for (const auto& [tool, expected] : rows)
    EXPECT_EQ(may_call_tool(*policy->find_api("shop"), tool), expected) << tool;
  const std::string ping = R"({"jsonrpc": "2.0", "id": 1, "method": "ping"})";
  EXPECT_EQ(get_outcome(*policy, make_shop_call("POST", "/mcp", ping)), "allow");
  EXPECT_EQ(get_outcome(*policy, make_shop_call("POST", "/admin/reset", ping)), "deny");
}

}  // namespace
}  // namespace holdpoint::policy
