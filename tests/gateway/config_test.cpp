#include "gateway/config/config.hpp"

#include <gtest/gtest.h>

#include <map>

#include "gateway/config/environment.hpp"
#include "gateway/config/key_lines.hpp"

namespace holdpoint::config {
namespace {

using namespace std::chrono_literals;

// Replaces each @ with a distinct hash.
std::string expand_hash_placeholders(std::string_view text) {
  std::string out;
  char digit = '0';
  for (const char c : text) out += c == '@' ? std::string(64, ++digit) : std::string(1, c);
  return out;
}

TEST(Config, AppliesDefaultsAndResolvesRelativePaths) {
  const auto config =
      parse_config("call_log: logs/calls.jsonl\nupstream_ca_file: /ca.pem", "etc/h.yaml");
  ASSERT_TRUE(config) << config.error().message;
  EXPECT_EQ(config->listen.agents, (Address{"127.0.0.1", 8480}));
  EXPECT_EQ(config->listen.approvers, (Address{"127.0.0.1", 8481}));
  EXPECT_EQ(config->ledger.path, "etc/holdpoint.db");
  EXPECT_EQ(config->call_log, "etc/logs/calls.jsonl");
  EXPECT_EQ(config->hold, 25s);
  EXPECT_EQ(config->limits.body_bytes, 64U << 20U);
  EXPECT_EQ(config->list_watched_files(),
            (std::vector<std::filesystem::path>{"etc/h.yaml", "etc/api-policy.yaml", "/ca.pem"}));
}

TEST(Config, ReadsAddresses) {
  const auto config = parse_config(
      "listen: {agents: '[::]:0', approvers: 'localhost:9', apis: {pay: '0.0.0.0:80'}}", "h");
  ASSERT_TRUE(config) << config.error().message;
  EXPECT_EQ(config->listen, (Listen{{"::", 0}, {"127.0.0.1", 9}, {{"pay", {"0.0.0.0", 80}}}}));
}

TEST(Config, OidcInheritsClaimsFromJwtEntry) {
  const auto config = parse_config(R"(
jwt: [{issuer: "https://id.example", agent_audience: a, claims: {subject: email}}]
inbox: {oidc: {issuer: "https://id.example", client_id: inbox}})",
                                   "h");
  ASSERT_TRUE(config) << config.error().message;
  EXPECT_EQ(config->inbox.oidc->provider.claims.subject, "email");
  EXPECT_EQ(config->inbox.oidc->provider.approver_audience, "inbox");
}

TEST(Config, ReportsEachErrorWithPosition) {
  const struct {
    const char *text, *message;
  } rows[] = {
      {"hold: 5", R"(h:1:1: unknown key "hold")"},
      {"\nhold_s: 3601", "h:2:9: "},
      {"listen: {agents: 8480}", "an IP address and a port"},
      {"listen: {agents: '127.0.0.1:65536'}", "an IP address and a port"},
      {"listen: {agents: '127.0.0.1:8481'}", "the same address"},
      {"ledger: {postgres_url_env: DB}", "needs key_env"},
      {"ledger: {postgres_url_env: DB, key_env: K, path: x}", "beside postgres_url_env"},
      {"limits: {body_bytes: 9, buffer_bytes: 8}", "at least body_bytes"},
      {"retention: {views_s: 5}", "at least as long"},
      {"call_log: ~/calls", "only a shell expands"},
      {"keys: [{agent: a, person: b, sha256: '@'}]", "exactly one of"},
      {"keys: [{agent: a, roles: [ops], sha256: '@'}]", "only for a person's key"},
      {"keys: [{frontend: a, acts_for: b, sha256: '@'}]", "only for an agent's key"},
      {"keys: [{agent: a, apis: [], sha256: '@'}]", "empty"},
      {"keys: [{agent: a, apis: [Orders], sha256: '@'}]", "one API's name"},
      {"public_url: {agents: 'https://a.example/?b'}", "may not hold a query"},
      {"keys: [{person: '*', sha256: '@'}]", "must be a name"},
      {"keys: [{person: a, roles: ['role:ops'], sha256: '@'}]", R"(without "role:")"},
      {"keys: [{agent: a, sha256: &h '@'}, {person: b, sha256: *h}]", "an earlier key"},
      {"people: [{person: a, slack_user: U1}, {person: b, slack_user: U1}]", "an earlier person"},
      {"jwt: [{issuer: 'https://a.example'}]", "needs agent_audience"},
      {"jwt: [{issuer: 'http://a.example', agent_audience: a}]", "must be an https URL"},
      {"jwt: [{issuer: i, jwks_url: 'http://127.0.0.1.example/', agent_audience: a}]", "https URL"},
      {"jwt: [{issuer: 'https://i', agent_audience: a, approver_audience: a}]", "must differ"},
      {"jwt: [{issuer: 'https://i', agent_audience: a, algorithms: [HS256]}]", "RS256"},
      {"jwt: [&i {issuer: 'https://i', agent_audience: a}, *i]", "an earlier issuer"},
      {"inbox: {oidc: {issuer: 'https://i', client_id: c, scope: email}}", "include openid"},
  };
  for (const auto& row : rows) {
    const auto config = parse_config(expand_hash_placeholders(row.text), "h");
    ASSERT_FALSE(config) << row.text;
    EXPECT_NE(config.error().message.find(row.message), std::string::npos)
        << row.text << "\n"
        << config.error().message;
  }
}

TEST(Config, ErrorMessagesOmitSecretValues) {
  for (const char* text : {"keys: [{agent: a, sha256: hp_s3cret}]", "metrics_token_env: s3cret-1",
                           "webhooks: [{url: 'https://u:s3cret@h/', secret_env: S}]"}) {
    const auto config = parse_config(text, "h");
    ASSERT_FALSE(config) << text;
    EXPECT_EQ(config.error().message.find("s3cret"), std::string::npos) << config.error().message;
  }
}

TEST(Environment, ReportsEveryErrorWithoutValues) {
  const std::map<std::string, const char*> set{
      {"GOOD", " key\n"}, {"EMPTY", ""}, {"SPLIT", "a\r\nb"}};
  Environment environment(
      [&](const char* name) { return set.contains(name) ? set.at(name) : nullptr; });
  EXPECT_EQ(environment.require_variable("GOOD", "k"), "key");
  EXPECT_TRUE(environment.check_errors());
  for (const char* name : {"UNSET", "EMPTY", "SPLIT", "UNSET"})
    EXPECT_EQ(environment.require_variable(name, "k"), "");
  EXPECT_EQ(environment.check_errors().error().message,
            "the variable UNSET is not set (named by k)\n"
            "the variable EMPTY is empty (named by k)\n"
            "the variable SPLIT holds a line break or another control character (named by k)");
}

TEST(KeyLines, InsertionPreservesOtherBytes) {
  const Key key{.name = "new", .sha256 = std::string(64, 'f')};
  const struct {
    const char *before, *after;  // N stands for the new key
  } rows[] = {
      {"hold_s: 1 # why", "hold_s: 1 # why\nkeys:\n  - N\n"},
      {"keys: [] # none\nhold_s: 1\n", "keys: # none\n  - N\nhold_s: 1\n"},
      {"\xEF\xBB\xBFkeys:\r\n- agent: a\r\n  # its\r\n  sha256: '@'\r\n\r\n# then\r\nhold_s: 1\r\n",
       "\xEF\xBB\xBFkeys:\r\n- agent: a\r\n  # its\r\n  sha256: '@'\r\n- N\r\n\r\n# "
       "then\r\nhold_s: 1\r\n"},
      {"keys:\n    - {agent: a-b, sha256: '@'}",
       "keys:\n    - {agent: a-b, sha256: '@'}\n    - N\n"},
      {"keys: [{agent: a, sha256: '@'}]", "keys: [N, {agent: a, sha256: '@'}]"},
      {R"({"hold_s": 1})", R"({keys: [N], "hold_s": 1})"},
  };
  for (const auto& row : rows) {
    const std::string before = expand_hash_placeholders(row.before);
    std::string after = expand_hash_placeholders(row.after);
    after.replace(after.find('N'), 1, to_yaml(key));
    const auto edited = insert_key_line(before, *parse_config(before, "h"), key);
    ASSERT_TRUE(edited) << row.before;
    EXPECT_EQ(*edited, after);
  }
}

TEST(KeyLines, RemovalPreservesOtherBytes) {
  const struct {
    const char *before, *after;  // the last key is removed
  } rows[] = {
      {"keys: # all\n  - {agent: a, sha256: '@'}\n# end\n", "keys: [] # all\n# end\n"},
      {"keys:\n- {agent: a, sha256: '@'} # a\n- agent: b\n  apis:\n  - x\n  sha256: '@'\nhold_s: 1",
       "keys:\n- {agent: a, sha256: '@'} # a\nhold_s: 1"},
      {"keys: [{agent: a, sha256: '@'}, {agent: b, sha256: '@'}]",
       "keys: [{agent: a, sha256: '@'}, ]"},
  };
  for (const auto& row : rows) {
    const std::string before = expand_hash_placeholders(row.before);
    const auto config = parse_config(before, "h");
    const auto edited = remove_key_line(before, *config, config->keys.size() - 1);
    ASSERT_TRUE(edited) << row.before;
    EXPECT_EQ(*edited, expand_hash_placeholders(row.after));
  }
}

TEST(KeyLines, RefusesAnEditThatWouldChangeAnotherKey) {
  const std::string text =
      expand_hash_placeholders("keys:\n- &a {agent: a, sha256: '@'}\n- {<<: *a, sha256: '@'}\n");
  EXPECT_FALSE(remove_key_line(text, *parse_config(text, "h"), 0));
}

}  // namespace
}  // namespace holdpoint::config
