#include "policy/analysis/diff.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/policy/policy_support.hpp"
#include "tests/policy/random_policy.hpp"

namespace holdpoint::policy {
namespace {

using ::testing::HasSubstr;

std::vector<Change> diff_shop_policies(const std::string& before, const std::string& after) {
  const auto load = [](const std::string& lines) {
    const bool has_methods = lines.find("allowed_methods") != lines.npos;
    return testing::load_or_throw(
        testing::build_shop_policy((has_methods ? "" : "allowed_methods: [GET, POST]\n") + lines));
  };
  return compare_policies(*load(before), *load(after));
}

std::string build_gate(const std::string& entries,
                       const std::string& requirements = "approvers: [requester]") {
  return "\n  - {required_for: {operations: [" + entries + "]}, " + requirements + "}";
}

TEST(PolicyDiff, DetectsEachLooseningAndItsInverseAsTightening) {
  const std::string pay = "{path: /pay}", over = "{path: /pay, when: [{field: body.n, gt: ";
  const struct {
    std::string strict, loose, expected_text;
  } rows[] = {
      {"allowed_methods: [GET]", "allowed_methods: [GET, PUT]", "PUT /: deny -> allow"},
      {"allowed_operations: [{path: /a}]", "allowed_operations: [{path: /a}, {path: '/b/{id}'}]",
       "GET /b/1: deny -> allow"},
      {"allowed_operations: [{path: /a/b}]", "allowed_operations: [{path: '/a/{x}'}]",
       "now allows /a/{x} (new line 6)"},
      {"allowed_operations: [{path: /a}]", "", "the allow-list is removed"},
      {"denied_operations: [{path: /a}]", "", "no longer denies /a (old line 6)"},
      {"denied_operations: [{path: /a}]", "denied_operations: [{path: /a, methods: [GET]}]",
       "POST /a: deny -> allow"},
      {"denied_operations: [{path: /pay}]", "approval:" + build_gate(pay),
       "deny -> gate (requester; 900 s)"},
      {"limits: {rate_per_minute: 5}", "limits: {rate_per_minute: 6}",
       "limits.rate_per_minute: 5 -> 6"},
      {"limits: {max_calls_per_run: 5}", "", "limits.max_calls_per_run: 5 -> none"},
      {"pagination: {page_size_param: n, max_page_size: 5}", "", "GET /?n=6: deny -> allow"},
      {"approval:" + build_gate(pay), "", "no longer gates /pay"},
      {"approval:" + build_gate(over + "1000}]}"), "approval:" + build_gate(over + "2000}]}"),
       R"(POST /pay {"n":1001}: gate)"},
      {"allowed_operations: [{path: /a, when: [{field: query.k, in: [x]}]}]",
       "allowed_operations: [{path: /a, when: [{field: query.k, in: [x, z]}]}]",
       "/a?k=z: deny -> allow"},
      {"approval:" + build_gate(pay),
       "approval:" + build_gate(pay, "approvers: [requester, 'role:a']"),
       "approvers: [requester] -> [requester, role:a]"},
      {"approval:" + build_gate(pay),
       "approval:" + build_gate(pay, "approvers: [requester], timeout_s: 901"),
       "timeout_s: 900 -> 901"},
      {"approval:" + build_gate(pay),
       "approval:" +
           build_gate(pay, "approvers: [requester], decide_with: relayed, relayers: [bot]"),
       "relayers: [] -> [bot]"},
      {"approval:" + build_gate(pay),
       "approval:" + build_gate(pay, "approvers: [requester], standing: {max_uses: 2, max_s: 60}"),
       "standing: none -> 2 uses in 60 s"},
      {"approval:" + build_gate(pay, "approvers: ['role:a'], quorum: 2"),
       "approval:" + build_gate(pay, "approvers: ['role:a']"), "quorum: 2 -> 1"},
      {"approval:" + build_gate("{path: '/{x}'}"),
       "approval:" + build_gate(pay, "approvers: [requester, 'role:a']") +
           build_gate("{path: '/{x}'}"),
       "GET /pay: gate (requester; 900 s) -> gate (requester or role:a; 900 s)"},
      {"redact: [body]", "redact: [body, body.a]", "redact: body -> body, body.a"},
      {"redact: [a]", "redact: [a, b]", "redact: a -> a, b"},
      {"", "allow_http: true", "allow_http: none -> true"},
      {"", "encoded_slashes: true", "encoded_slashes"},
      {"", "idempotency_header: Idempotency-Key", "idempotency_header"},
      {"requester_header: X-User", "", "requester_header"},
  };
  for (const auto& [strict, loose, expected_text] : rows) {
    const auto changes = diff_shop_policies(strict, loose),
               back = diff_shop_policies(loose, strict);
    EXPECT_TRUE(has_loosening(changes)) << expected_text;
    EXPECT_THAT(format_report(changes, ReportFormat::text), HasSubstr(expected_text));
    ASSERT_FALSE(back.empty()) << expected_text;
    EXPECT_EQ(back.front().effect, Change::Effect::tightening)
        << format_report(back, ReportFormat::text);
  }
}

TEST(PolicyDiff, ChangedCredentialOrUnresolvedIdLoosensInBothDirections) {
  const std::pair<std::string, std::string> rows[] = {
      {"auth: bearer\ntoken_env: A", "auth: bearer\ntoken_env: B"},
      {"denied_operations: [{operationId: a}]", "denied_operations: [{operationId: b}]"},
      {"allowed_operations: [{operationId: a}]", "allowed_operations: [{operationId: b}]"},
      {"protocol: http", "protocol: jsonrpc"}};
  for (const auto& [one, other] : rows) {
    EXPECT_TRUE(has_loosening(diff_shop_policies(one, other))) << one;
    EXPECT_TRUE(has_loosening(diff_shop_policies(other, one))) << one;
  }
}

TEST(PolicyDiff, EquivalentPoliciesDifferOnlyNeutrally) {
  const std::string finance = "approvers: ['role:finance']";
  const std::pair<std::string, std::string> rows[] = {
      {"allowed_operations: [{path: /a}, {path: '/b/{x}'}]",
       "allowed_operations: [{path: '/b/{y}/'}, {path: /%61}]"},
      {"allowed_operations: [{path: /a}]",
       "allowed_operations: [{path: /a, methods: [get]}, {path: /a, methods: [POST]}]"},
      {"denied_operations: [{path: '/a/{x}'}]",
       "denied_operations: [{path: '/A/{x}'}, {path: /a/b}]"},
      {"approval:" + build_gate("{path: /a}, {path: /b}"),
       "approval:" + build_gate("{path: /b}") + build_gate("{path: /a}")},
      {"approval:" + build_gate("{path: /a}") + build_gate("{path: /b}", finance),
       "approval:" + build_gate("{path: /b}", finance) + build_gate("{path: /a}")},
      {"approval:" + build_gate("{path: /a}"),
       "approval:" + build_gate("{path: /a}") + build_gate("{path: /a}", finance)},
      {"approval:" + build_gate("{path: /a}"),
       "approval:" +
           build_gate("{path: /a, summary: Hello}", "approvers: [requester], priority: high")},
      {"description: One", "description: Two\nhold_s: 3\nrevision: b"}};
  for (const auto& [one, other] : rows) {
    for (const auto& changes : {diff_shop_policies(one, other), diff_shop_policies(other, one)}) {
      for (const Change& change : changes)
        EXPECT_EQ(change.effect, Change::Effect::neutral) << change.text;
    }
  }
}

TEST(PolicyDiff, ReportsChangedBoundOnce) {
  const auto build_threshold_gate = [](const std::string& bound) {
    return "approval:" +
           build_gate("{path: /pay, when: [{field: body.n, gt: " + bound +
                          "}]}, {path: /pay, when: [{field: body.n, present: false}]}",
                      "approvers: ['role:a'], quorum: 2") +
           build_gate("{path: '/{x}'}", "approvers: ['role:a']");
  };
  EXPECT_EQ(
      format_report(diff_shop_policies(build_threshold_gate("10"), build_threshold_gate("20")),
                    ReportFormat::text),
      "loosening   shop: rule 1 (new line 8) takes calls from the old rule 0, quorum: 2 -> 1\n"
      "              POST /pay {\"n\":11}: gate (2 of role:a; 900 s) -> gate (role:a; 900 s)\n"
      "The new policy loosens the old one.\n");
  const auto lowered = diff_shop_policies(build_threshold_gate("20"), build_threshold_gate("10"));
  ASSERT_EQ(lowered.size(), 1U);
  EXPECT_EQ(lowered[0].effect, Change::Effect::tightening);
}

TEST(PolicyDiff, GateThatRemovesGraphqlApproverConflictIsALoosening) {
  const std::string two = "approvers: ['role:a'], quorum: 2";
  const std::string first =
      "protocol: graphql\napproval:" + build_gate("{graphql: {field: a}}", two);
  const std::string last =
      build_gate("{graphql: {type: query, field: b}}", "approvers: ['role:a']");
  EXPECT_THAT(
      format_report(
          diff_shop_policies(first + last, first + build_gate("{graphql: {field: b}}", two) + last),
          ReportFormat::text),
      HasSubstr("loosening   shop: fields that were refused together"));
}

TEST(PolicyDiff, AddedApiLoosensAndRemovedApiTightens) {
  const std::string one = testing::build_shop_policy("allowed_methods: [GET]");
  const auto before = testing::load_or_throw(one);
  const auto after = testing::load_or_throw(
      one + "  mail: {base_url_env: M, auth: none, allowed_methods: [PUT]}\n");
  EXPECT_EQ(format_report(compare_policies(*before, *after), ReportFormat::text),
            "loosening   mail: the API is new\n"
            "              PUT /: deny -> allow\n"
            "The new policy loosens the old one.\n");
  EXPECT_EQ(compare_policies(*after, *before).at(0).effect, Change::Effect::tightening);
  EXPECT_TRUE(compare_policies(*after, *after).empty());
}

TEST(PolicyDiff, NeverMissesALooseningThatRandomCallsFind) {
  int safe = 0, loosened = 0;
  for (unsigned seed = 0; seed < 500; ++seed) {
    testing::RandomPolicies random(seed);
    auto draft = random.generate_draft(2);
    const std::string old_text = random.to_yaml(draft);
    for (unsigned edits = 0; edits <= seed % 3 / 2; ++edits) random.mutate(draft);
    const auto before = parse_policy(old_text), after = parse_policy(random.to_yaml(draft));
    if (!before || !after || (*before)->hash == (*after)->hash) continue;
    if (has_loosening(compare_policies(**before, **after))) {
      ++loosened;
      continue;
    }
    ++safe;
    for (int i = 0; i < 100; ++i) {
      const SampleCall call = random.generate_call();
      ASSERT_FALSE(is_looser(evaluate_call(**after, call), evaluate_call(**before, call)))
          << "seed " << seed << ": " << format_description(call) << '\n'
          << old_text << random.to_yaml(draft);
    }
  }
  EXPECT_GT(safe, 100);
  EXPECT_GT(loosened, 100);
}

}  // namespace
}  // namespace holdpoint::policy
