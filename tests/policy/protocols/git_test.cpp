#include "policy/protocols/git.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "policy/analysis/diff.hpp"
#include "policy/body/body_view.hpp"
#include "policy/protocols/canonical.hpp"
#include "tests/policy/policy_support.hpp"

namespace holdpoint::policy {
namespace {

using namespace std::string_literals;
using ::testing::HasSubstr;

const std::string object_ids = std::string(40, 'a') + ' ' + std::string(40, 'b') + ' ';

std::string build_git_policy(std::string_view keys) {
  return testing::build_shop_policy(
      fmt::format("protocol: git\nallowed_methods: [GET, POST]\n{}", keys));
}

SampleCall make_git_call(std::string repository, const std::vector<SampleRefUpdate>& updates) {
  SampleCall call = testing::make_shop_call("POST", std::move(repository));
  convert_to_git_request(call.request, updates);
  return call;
}

TEST(GitPushParser, ReadsShallowLinesCommandsAndOptions) {
  const std::string zero_id(64, '0'), id(64, 'c');
  const std::string commands =
      format_pkt_line("shallow " + id + "\n") +
      format_pkt_line(zero_id + ' ' + id +
                      " refs/tags/v1\0 report-status-v2 side-band-64k push-options"s) +
      format_pkt_line(id + ' ' + zero_id + " refs/heads/old\n") + "0000" +
      format_pkt_line("ci.skip") + "0000";
  const auto push = parse_git_push(commands + "PACK");
  ASSERT_TRUE(push);
  EXPECT_EQ(push->updates,
            (std::vector<GitRefUpdate>{{"refs/tags/v1", zero_id, id, GitAction::create},
                                       {"refs/heads/old", id, zero_id, GitAction::delete_}}));
  EXPECT_EQ(push->options, std::vector<std::string>{"ci.skip"});
  EXPECT_TRUE(push->uses_side_band && push->expects_report);
  EXPECT_EQ(push->pack_offset, commands.size());
  for (std::size_t size = 0; size < commands.size(); ++size) {
    const auto prefix = parse_git_push(std::string_view(commands).substr(0, size));
    EXPECT_TRUE(!prefix && prefix.error().is_incomplete) << size;
  }
}

TEST(GitPushParser, RejectsInputThatAServerCouldReadDifferently) {
  const std::string main = format_pkt_line(object_ids + "refs/heads/main");
  for (const std::string& body :
       {"0001"s, "0004"s, "+00a"s, "ffff"s, format_pkt_line("push-cert\0 report-status"s),
        format_pkt_line(object_ids + "HEAD"), format_pkt_line(object_ids + "refs/heads/x/../main"),
        format_pkt_line(object_ids + "refs/heads//main"),
        format_pkt_line(object_ids + "refs/heads/main\n\n"),
        format_pkt_line(object_ids + "refs/heads/a\0x\tpush-options"s),
        std::string(main).append(format_pkt_line(object_ids + "refs/heads/a\0push-options"s)),
        format_pkt_line("abc def refs/heads/main")}) {
    const auto push = parse_git_push(body + "0000");
    EXPECT_TRUE(!push && !push.error().is_incomplete) << body;
  }
}

TEST(GitRules, EvaluateEachRefOfAPush) {
  const auto policy = testing::load_or_throw(build_git_policy(R"(
allowed_operations:
  - {path: "/acme/**", git: {action: fetch}}
  - {path: /acme/app.git, git: {ref: "refs/heads/*"}}
denied_operations: [{git: {ref: refs/heads/main, action: delete}}]
approval:
  - {required_for: {operations: [{git: {ref: refs/heads/main}}]}, approvers: [requester]}
  - required_for: {operations: [{git: {action: create}, when: [{field: git.ref, contains: release}]}]}
    approvers: ["role:release"])"));
  using enum GitAction;
  const struct {
    std::string repository;
    std::vector<SampleRefUpdate> updates;
    std::string expected;
  } cases[] = {
      {"/acme/lib.git", {{fetch}}, "allow"},
      {"/other/lib.git", {{fetch}}, "deny"},
      {"/acme/app", {{create, "refs/heads/fix/1"}}, "allow"},
      {"/acme/lib", {{create, "refs/heads/fix/1"}}, "deny"},
      {"/acme/app.git", {{create, "refs/tags/v1"}}, "deny"},
      {"/acme/app.git", {{update, "refs/heads/fix"}, {update, "refs/heads/MAIN"}}, "gate 0"},
      {"/acme/app.git", {{update, "refs/heads/fix"}, {delete_, "refs/heads/main"}}, "deny"},
      {"/acme/app.git", {{create, "refs/heads/fix"}, {create, "refs/heads/release-1"}}, "gate 1"},
      {"/acme/app.git", {{update, "refs/heads/main"}, {create, "refs/heads/release-1"}}, "deny"},
      {"/acme/app%2Egit", {{fetch}}, "deny"}};
  for (const auto& [repository, updates, expected] : cases) {
    const SampleCall call = make_git_call(repository, updates);
    EXPECT_EQ(testing::get_outcome(*policy, call), expected) << format_description(call);
  }
  EXPECT_EQ(
      evaluate_call(*policy, make_git_call("/acme/app.git", {{update, "refs/heads/main"}})).summary,
      "git push to /acme/app: update refs/heads/main");
}

TEST(GitRules, DiscoveryAndProbesAreNeverGatedAndOtherRequestsAreDenied) {
  const auto policy = testing::load_or_throw(build_git_policy(R"(
denied_operations: [{path: /frozen, git: {action: [create, update, delete]}}, {git: {ref: refs/heads/main}}]
approval: {required_for: {methods: [GET, POST]}, approvers: [requester]})"));
  const std::array<std::string, 4> cases[] = {
      {"GET", "/app.git/info/refs?service=git-receive-pack", "", "allow"},
      {"POST", "/app.git/git-receive-pack", "0000", "allow"},
      {"POST", "/app.git/git-upload-pack", "0014command=ls-refs\n0000", "allow"},
      {"POST", "/app.git/git-upload-pack", "0012command=fetch\n0000", "gate 0"},
      {"GET", "/frozen.git/info/refs?service=git-upload-pack", "", "allow"},
      {"GET", "/frozen.git/info/refs?service=git-receive-pack", "", "deny"},
      {"POST", "/app.git/git-receive-pack", "0000PACK", "deny"},
      {"POST", "/app.git/git-receive-pack/", "0000", "deny"},
      {"POST", "/app.git/git-upload-pack?service=git-receive-pack", "0000", "deny"},
      {"GET", "/app.git/info/refs", "", "deny"},
      {"GET", "/app.git/objects/info/packs", "", "deny"}};
  for (const auto& [method, target, body, expected] : cases) {
    EXPECT_EQ(testing::get_outcome(*policy, testing::make_shop_call(method, target, body)),
              expected)
        << target << ' ' << body;
  }
}

TEST(GitRules, EntriesThatCouldNeverMatchAreLoadErrors) {
  const std::pair<std::string, std::string> cases[] = {
      {"{git: {ref: main}}", "such as \"refs/heads/main\""},
      {"{git: {ref: 'refs/heads/v[0-9]'}}", "* is the only wildcard"},
      {"{git: {ref: refs/heads/main, action: fetch}}", "with action: fetch"},
      {"{git: {action: push}}", "one of fetch, create, update, delete"},
      {"{path: /app.git/git-receive-pack}", "must be the repository's path"},
      {"{when: [{field: git.ref, equals: a}]}", "needs an entry with the key git"}};
  for (const auto& [entry, expected] : cases) {
    const auto loaded = parse_policy(build_git_policy("denied_operations: [" + entry + "]"));
    EXPECT_THAT(loaded ? "loaded" : loaded.error().message, HasSubstr(expected));
  }
}

TEST(GitRules, DiffShowsAPushThatIsNoLongerDenied) {
  const auto load = [](const std::string& ref) {
    return testing::load_or_throw(
        build_git_policy("denied_operations: [{git: {ref: '" + ref + "'}}]"));
  };
  const auto broad = load("refs/heads/*"), narrow = load("refs/heads/main");
  EXPECT_THAT(format_report(compare_policies(*broad, *narrow), ReportFormat::text),
              HasSubstr("(update refs/heads/example): deny -> allow"));
  EXPECT_FALSE(has_loosening(compare_policies(*narrow, *broad)));
}

TEST(GitDeduplication, IgnoresThePackAndComparesUpdatesAndOptions) {
  const auto build_key = [](const std::string& ref, const std::string& option, const char* pack) {
    const std::string bytes = format_pkt_line(object_ids + ref + "\0push-options"s) + "0000" +
                              format_pkt_line(option) + "0000" + pack;
    return build_canonical_call(Protocol::git, "POST", "/git-receive-pack", {},
                                *BodyView::decode_body({}, bytes));
  };
  const auto key = build_key("refs/heads/main", "a", "PACK1");
  EXPECT_EQ(key, build_key("refs/heads/main", "a", "PACK2"));
  EXPECT_NE(key, build_key("refs/heads/next", "a", "PACK1"));
  EXPECT_NE(key, build_key("refs/heads/main", "b", "PACK1"));
}

}  // namespace
}  // namespace holdpoint::policy
