#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "policy/analysis/diff.hpp"
#include "policy/analysis/lint.hpp"
#include "policy/yaml/parse.hpp"
#include "tests/policy/policy_support.hpp"

namespace holdpoint::policy {
namespace {

using testing::build_shop_policy;
using testing::get_outcome;
using ::testing::HasSubstr;
using testing::load_or_throw;
using testing::make_shop_call;

std::string build_entry_policy(std::string_view list, std::string_view entry,
                               std::string_view keys = "") {
  return build_shop_policy(
      fmt::format("allowed_methods: [GET, POST]\n{}_operations: [{}]\n{}", list, entry, keys));
}

std::string get_pattern_warnings(const std::string& text) {
  yaml::Diagnostics diagnostics("f");
  return format_warnings(
      lint_policy(*load_or_throw(text), *yaml::parse_document(text, diagnostics), "f"));
}

TEST(PathPatterns, MultiSegmentFormsMatchInAllowsAndDenials) {
  const struct {
    std::string pattern, path;
    bool expected;
  } cases[] = {{"/admin/**", "/admin", true},
               {"/admin/**", "/admin/users/1", true},
               {"/admin/**", "/administrator", false},
               {"/**", "/", true},
               {"/**/keys", "/keys", true},
               {"/**/keys", "/a/keys/b/keys", true},
               {"/**/keys", "/keys/1", false},
               {"/a/**/{id}/b", "/a/b", false},
               {"/contents/{path...}", "/contents", false},
               {"/contents/{path...}", "/contents/docs/a.md", true},
               {"/branches/{name...}/protection", "/branches/a/b/protection", true},
               {"/branches/{name...}/protection", "/branches/protection", false},
               {"/v1/{name...}:cancel", "/v1/projects/1/jobs/2:cancel", true},
               {"/v1/{name...}:cancel", "/v1/projects/1/jobs/2", false},
               {"/files/%2A", "/files/a", false}};
  for (const auto& [pattern, path, expected] : cases) {
    const auto entry = "{path: '" + pattern + "'}";
    const auto call = make_shop_call("POST", path);
    EXPECT_EQ(get_outcome(*load_or_throw(build_entry_policy("allowed", entry)), call) == "allow",
              expected)
        << pattern << " on " << path;
    EXPECT_EQ(get_outcome(*load_or_throw(build_entry_policy("denied", entry)), call) == "deny",
              expected)
        << pattern << " on " << path;
  }
}

TEST(PathPatterns, MultiSegmentPlaceholderCapturesEverySegment) {
  const struct {
    std::string pattern, path, name, expected;
  } cases[] = {
      {"/r/{a}/{b...}", "/r/1/x/y%20z/", "b", "x/y z"}, {"/r/{b...}/{a}", "/r/x/y/1", "a", "1"},
      {"/r/{b...}/{a}", "/r/x/y/1", "b", "x/y"},        {"/r/v{b...}", "/r/v1/2", "b", "1/2"},
      {"/r/{b...}:run", "/r/x/y:run", "b", "x/y"},      {"/r/{b...}:run", "/r/x:run", "b", "x"},
      {"/**/{a}.json", "/x/y/1.json", "a", "1"}};
  for (const auto& [pattern, path, name, expected] : cases) {
    EXPECT_EQ(PathTemplate::parse(pattern)->capture_placeholder(path, name), expected) << pattern;
  }
}

TEST(PathPatterns, ForeignSyntaxIsAnErrorInDenialsAndAWarningInAllows) {
  const std::pair<std::string, std::string> cases[] = {
      {"/repos/*/*", "write {name} for one segment"},
      {"/files/*.txt", "is ambiguous"},
      {"/admin**", "is ambiguous"},
      {"/repos/:owner/:repo", "write \"/repos/{owner}/{repo}\""},
      {"/users/<int:id>", "write \"/users/{id}\""},
      {"/files/<path:name>", "write \"/files/{name...}\""},
      {"/files/*rest", "write \"/files/{rest...}\""},
      {"/docs/[...slug]", "write \"/docs/{slug...}\""},
      {"/users/${id}", "write \"/users/{id}\""},
      {"/users/$userId/keys", "write \"/users/{userId}/keys\""},
      {"/users/[0-9]+", "not a regular expression"},
      {"/(users|teams)", "not a regular expression"},
      {"/admin/.+", "not a regular expression"}};
  for (const auto& [pattern, expected] : cases) {
    const auto entry = "{path: '" + pattern + "'}";
    const auto denied = parse_policy(build_entry_policy("denied", entry));
    ASSERT_FALSE(denied) << pattern;
    EXPECT_THAT(denied.error().message, HasSubstr(expected));
    EXPECT_THAT(get_pattern_warnings(build_entry_policy("allowed", entry)), HasSubstr(expected));
  }
}

TEST(PathPatterns, SemicolonsAreAcceptedOnlyWithTheOptionAndNeverBypassADenial) {
  const std::string denials =
      "{path: '/admin/**'}, {path: '/{name}.key'}, "
      "{path: '/orgs/{org}', when: [{field: path.org, equals: acme}]}";
  const auto policy =
      load_or_throw(build_entry_policy("denied", denials, "allow_semicolons: true"));
  for (const auto* path : {"/admin;x=1/users", "/ADMIN%3Bx/users", "/a%3Bb.key;x", "/orgs/acme;v=1",
                           "/public/..;/admin", "/;x/admin", "/a/..%3B/admin"}) {
    EXPECT_EQ(get_outcome(*policy, make_shop_call("GET", path)), "deny") << path;
  }
  EXPECT_EQ(get_outcome(*policy, make_shop_call("GET", "/questions/1;2;3")), "allow");
  EXPECT_EQ(get_outcome(*load_or_throw(build_entry_policy("denied", denials)),
                        make_shop_call("GET", "/questions/1;2;3")),
            "deny");
}

TEST(NamePatterns, DenialsCoverGlobsAndA2aVariants) {
  const std::string a2a = "auth: forward\nprotocol: a2a\na2a: {path: /peer}";
  const struct {
    std::string keys, entry, method, tool, expected;
  } cases[] = {{"protocol: mcp", "{tool: 'write_*'}", "tools/call", "Write_file", "deny"},
               {"protocol: mcp", "{tool: 'write_*'}", "tools/call", "rewrite_file", "allow"},
               {"protocol: mcp", "{tool: '*'}", "tools/list", "", "allow"},
               {"protocol: mcp", "{tool: 'a*b*b'}", "tools/call", "ab", "allow"},
               {"protocol: jsonrpc", "{rpc_method: 'admin.*'}", "admin.stop", "", "deny"},
               {a2a, "{rpc_method: SendMessage}", "SendStreamingMessage", "", "deny"},
               {a2a, "{rpc_method: SendMessage}", "message/stream", "", "deny"},
               {a2a, "{rpc_method: GetTask}", "tasks/resubscribe", "", "deny"},
               {a2a, "{rpc_method: SendStreamingMessage}", "SendMessage", "", "allow"},
               {a2a, "{rpc_method: 'tasks/*'}", "CancelTask", "", "deny"}};
  for (const auto& [keys, entry, method, tool, expected] : cases) {
    const auto entries = keys == a2a ? entry + ", {a2a_operation: approve}" : entry;
    const auto body = fmt::format(
        R"({{"jsonrpc": "2.0", "id": 1, "method": "{}", "params": {{"name": "{}", "message": {{}}}}}})",
        method, tool);
    EXPECT_EQ(get_outcome(*load_or_throw(build_entry_policy("denied", entries, keys)),
                          make_shop_call("POST", "/peer", body)),
              expected)
        << entry << " on " << method << ' ' << tool;
  }
}

TEST(NamePatterns, GlobsFilterTheMcpToolList) {
  const auto policy = load_or_throw(build_entry_policy(
      "allowed", "{tool: 'file_*'}", "protocol: mcp\ndenied_operations: [{tool: '*_delete'}]"));
  EXPECT_TRUE(may_call_tool(*policy->find_api("shop"), "file_read"));
  EXPECT_FALSE(may_call_tool(*policy->find_api("shop"), "file_delete"));
  EXPECT_FALSE(may_call_tool(*policy->find_api("shop"), "shell"));
}

TEST(TextConditions, CaseVariantsNeverLetACallThrough) {
  const struct {
    std::string list, test, value, expected;
  } cases[] = {{"denied", "equals: prod", "PROD", "deny"},
               {"denied", "in: [dev, prod]", "Prod", "deny"},
               {"denied", "equals: prod", "production", "allow"},
               {"denied", "contains: DROP", "x; drop table y", "deny"},
               {"denied", "contains: DROP", "select 1", "allow"},
               {"denied", "starts_with: refs/heads/release", "refs/heads/Release-1", "deny"},
               {"denied", "starts_with: release", "pre-release", "allow"},
               {"allowed", "starts_with: test_", "test_1", "allow"},
               {"allowed", "starts_with: test_", "TEST_1", "deny"},
               {"allowed", "not_in: [prod]", "PROD", "deny"},
               {"allowed", "not_in: [prod]", "dev", "allow"}};
  for (const auto& [list, test, value, expected] : cases) {
    const auto policy =
        load_or_throw(build_entry_policy(list, "{when: [{field: body.a, " + test + "}]}"));
    EXPECT_EQ(get_outcome(*policy, make_shop_call("POST", "/", R"({"a": ")" + value + "\"}")),
              expected)
        << list << ' ' << test << " on " << value;
  }
}

TEST(PatternErrors, InvalidPatternsAreRejectedAtLoad) {
  const std::pair<std::string, std::string> cases[] = {
      {"{path: '/a/**/b/{c...}'}", "only one ** or {name...}"},
      {"{path: '/a/{path+}'}", "{name...} for several"},
      {"{path: '/a/x{b...}y'}", "but not both"},
      {"{tool: 'write_.*'}", "takes no regular expression"},
      {"{tool: 'write|delete'}", "takes no regular expression"},
      {"{when: [{field: body.a, matches: '^refs/heads/release'}]}", "only one of ^ and $"},
      {"{when: [{field: body.a, matches: '(?i)\\.exe$'}]}", "only one of ^ and $"},
      {"{when: [{field: body.a, matches: '^a|b$'}]}", "only one of ^ and $"},
      {"{when: [{field: body.a, contains: ''}]}", "must not be empty"},
      {"{when: [{field: body.a, matches: '^(a|b)$|[^$]+\\$'}]}", "loaded"}};
  for (const auto& [entry, expected] : cases) {
    const auto loaded = parse_policy(build_entry_policy("denied", entry, "protocol: mcp"));
    EXPECT_THAT(loaded ? "loaded" : loaded.error().message, HasSubstr(expected)) << entry;
  }
}

TEST(PatternWarnings, ReportEntriesThatMatchLessThanIntended) {
  const struct {
    std::string entry, keys, expected;
  } cases[] = {
      {"{path: /v1/payouts}", "", "not the paths beneath it; write \"/v1/payouts/**\""},
      {"{path: /v1/payouts, methods: [POST]}", "", "not the paths beneath it"},
      {"{path: /v1/payouts}", "allowed_operations: [{path: '/v1/{a}/{b}'}]", "beneath it"},
      {"{path: '/shop/refunds/**'}", "", "begins with the API's name"},
      {"{path: '/contents/{path}'}", "", "write {path...}"},
      {"{when: [{field: body.a, matches: DROP}]}", "", "must match the whole value"},
      {"{when: [{field: body.a, matches: 'refs/heads/*'}]}", "", "repeats the previous character"},
      {"{when: [{field: body.a, in: ['*.example.com']}]}", "", "is literal"},
      {"{when: [{field: body.a, starts_with: 'release/*'}]}", "", "the * in"},
      {"{when: [{field: body.a, contains: '*DROP'}]}", "", "the * in"},
      {"{when: [{field: body.a, matches: 'DROP.*'}]}", "",
       "in another letter case or after other text"},
      {"{when: [{field: body.a, matches: '(DROP|TRUNCATE) .*'}]}", "", "misses DROP"},
      {"{when: [{field: body.a, matches: '.*DROP.*'}]}", "", "in another letter case;"},
      {"{when: [{field: body.a, matches: '(?i)drop.*'}]}", "", "misses drop after other text"},
      {"{when: [{field: body.a, matches: '(?i).*rm -rf'}]}", "", "misses rm before other text"},
      {"{when: [{field: body.a, starts_with: '^refs'}]}", "", "the ^ in"},
      {"{when: [{field: body.a, equals: 'prod|staging'}]}", "", "the | in"},
      {"{path: '/x/**'}",
       "allowed_operations: [{path: '/**', when: [{field: body.a, not_in: ['prod*']}]}]",
       "the * in"},
      {R"({when: [{field: body.a, matches: 'DROP\s+'}]})", "", "the whole value"},
      {"{when: [{field: body.a, matches: '[^a]DROP'}]}", "", "the whole value"},
      {"{when: [{field: body.a, matches: '(^|;)DROP( |$)'}]}", "", "the whole value"},
      {"{when: [{field: body.a, matches: 'DROP|.*TRUNCATE.*'}]}", "", "the whole value"},
      {"{path: '/bucket/{object_key}'}", "", "write {object_key...}"},
      {"{when: [{field: body.a, contains: 'SELECT *'}, {field: body.b, in: ['*', 'auth0|12']}]}",
       "", ""},
      {"{tool: mcp__my_files__write_file}", "protocol: mcp", "write \"write_file\""},
      {"{tool: 'shop.write_*'}", "protocol: mcp", "write \"write_*\""},
      {"{tool: write_}", "protocol: mcp", "matched literally"},
      {"{tool: 'write_%'}", "protocol: mcp", "matched literally"},
      {"{tool: '!read_*'}", "protocol: mcp", "matched literally"},
      {"{rpc_method: write_file}", "protocol: mcp", "write tool: \"write_file\""},
      {"{rpc_method: 'write_*'}", "protocol: mcp", "write tool: \"write_*\""},
      {"{when: [{field: 'body.*_id', present: true}]}", "", "the * in the field"},
      {"{when: [{field: 'body.items[*].id', present: true}]}", "", ""},
      {"{tool: files.write}, {tool: shop_close}, {rpc_method: ping}, {rpc_method: 'prompts*'}",
       "protocol: mcp", ""},
      {"{rpc_method: write_file}", "protocol: jsonrpc", ""},
      {"{path: '/users/{id}/$ref/**'}", "", ""},
      {"{path: '/v1/payouts/**'}, {path: /v1/payouts}", "", ""},
      {"{path: '/repos/{owner}/{repo}', methods: [POST]}", "", ""},
      {"{path: '/shop/{id}/cancel/**'}", "", ""},
      {"{path: /v1/payouts}", "allowed_operations: [{path: '/v1/payouts/{id}'}]", ""},
      {"{path: /shop/refunds}", "allowed_operations: [{path: '/shop/{name}'}]", ""},
      {"{when: [{field: body.a, matches: '(?i)^usd$'}, {field: body.b, matches: '[0-9]+'}]}", "",
       ""}};
  for (const auto& [entry, keys, expected] : cases) {
    const auto warnings = get_pattern_warnings(build_entry_policy("denied", entry, keys));
    EXPECT_THAT(warnings, HasSubstr(expected)) << entry;
    EXPECT_EQ(std::ranges::count(warnings, '\n'), expected.empty() ? 0 : 1) << entry << warnings;
  }
}

TEST(PolicyDefaults, TimeoutsDefaultTo10And600SecondsAndKeepTheHashOfVersion020) {
  const auto policy = load_or_throw(build_entry_policy("denied", "{path: '/admin/**'}"));
  EXPECT_EQ(policy->find_api("shop")->timeouts,
            (Timeouts{std::chrono::seconds(10), std::chrono::seconds(600)}));
  EXPECT_EQ(policy->hash, "1347225f2d862c07ade50cb001b6db6b203ec74a97d7f0e3a7fe037dc0fe95f7");
  const auto shortened = load_or_throw(
      build_entry_policy("denied", "{path: '/admin/**'}", "timeouts_ms: {read: 5000}"));
  EXPECT_THAT(format_report(compare_policies(*policy, *shortened), ReportFormat::text),
              HasSubstr("timeouts_ms.read: 600000 -> 5000"));
}

TEST(PolicyHosts, BaseUrlsAndTunnelsAreValidatedAtLoad) {
  const auto load = [](std::string_view keys, std::string_view tunnels) {
    return parse_policy(
        fmt::format("apis: {{shop: {{auth: forward, allowed_methods: [GET], {}}}}}\ntunnels: [{}]",
                    keys, tunnels));
  };
  const std::string url = "base_url: 'https://api.example.com/v1'";
  const std::array<std::string, 3> cases[] = {
      {"base_url: 'http://api.example.com'", "", "base_url of shop would carry a credential"},
      {url + ", base_url_env: URL", "", "together with base_url_env"},
      {"hold_s: 1", "", R"(needs the key "base_url_env" or "base_url")"},
      {url, "'*.example.com:443'", "overlaps the base URL of shop"},
      {url, "example.com", "must be HOST:PORT"},
      {url, "'*.com:443'", "must be HOST:PORT"},
      {url, "'example.com:70000'", "must be HOST:PORT"}};
  for (const auto& [keys, tunnels, expected] : cases) {
    const auto loaded = load(keys, tunnels);
    EXPECT_THAT(loaded ? "loaded" : loaded.error().message, HasSubstr(expected));
  }
  const auto policy = *load(url, "'*.CDN.example.com:443', 'a.cdn.example.com:443', '[::1]:22'");
  EXPECT_FALSE(policy->find_tunnel("a.cdn.example.com", 443)->is_wildcard);
  EXPECT_TRUE(policy->find_tunnel("b.c.cdn.example.com", 443)->is_wildcard);
  EXPECT_NE(policy->find_tunnel("::1", 22), nullptr);
  EXPECT_EQ(policy->find_tunnel("cdn.example.com", 443), nullptr);
  EXPECT_EQ(policy->find_tunnel("xcdn.example.com", 443), nullptr);
  EXPECT_EQ(policy->find_tunnel("a.cdn.example.com", 80), nullptr);
  EXPECT_TRUE(has_loosening(compare_policies(**load(url, "'a.cdn.example.com:443'"), *policy)));
  EXPECT_FALSE(has_loosening(compare_policies(*policy, **load(url, "'b.cdn.example.com:443'"))));
}

}  // namespace
}  // namespace holdpoint::policy
