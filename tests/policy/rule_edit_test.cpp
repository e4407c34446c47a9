#include "policy/edit/rule_edit.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/policy/policy_support.hpp"

namespace holdpoint::policy {
namespace {

using Action = RuleEdit::Action;

const std::string edited_head = R"(
allowed_methods: [GET, POST]  # no deletes
allowed_operations:
  - {operationId: pay, path: "/pay/{id}", methods: [POST]}
)";
const std::string next_api =
    "\n  # Mail.\n  mail: {base_url_env: M, auth: none, allowed_methods: [GET]}\n";

std::string build_policy(const std::string& approval) {
  return "# Reviewed.\n" + testing::build_shop_policy(edited_head + approval) + next_api;
}

std::string get_edited_text(const std::string& text, RuleEdit edit) {
  edit.api = "shop";
  const auto result = edit_rule(text, "f", edit);
  return result ? result->bytes : result.error().message;
}

TEST(RuleEdits, PreserveUnchangedLines) {
  const std::string broad =
      "- required_for: {methods: [POST]}  # every write\n  approvers: [requester]\n";
  const std::string listed = "approval:\n# The catch-all.\n" + broad;
  const struct {
    std::string before;
    RuleEdit edit;
    std::string after;
  } rows[] = {
      {"",
       {.methods = {"POST"}, .approvers = {"role:a"}, .timeout_s = "60"},
       "approval:\n  - required_for:\n      methods: [POST]\n    approvers: [\"role:a\"]\n    "
       "timeout_s: 60\n"},
      {listed,
       {.methods = {"GET", "POST"}, .quorum = "1"},
       "approval:\n# The catch-all.\n- required_for: {methods: [GET, POST]}  # every write\n  "
       "approvers: [requester]\n  quorum: 1\n"},
      {listed,
       {.action = Action::add, .approvers = {"role:a"}, .operations = {"pay"}},
       "approval:\n- required_for:\n    operations:\n      - {operationId: pay, methods: [POST], "
       "path: \"/pay/{id}\"}\n"
       "  approvers: [\"role:a\"]\n# The catch-all.\n" +
           broad},
      {listed,
       {.action = Action::add, .methods = {"*"}, .approvers = {"role:a"}},
       listed + "- required_for:\n    methods: [\"*\"]\n  approvers: [\"role:a\"]\n"},
      {"approval:\n  required_for: {methods: [POST]}\n  # Who.\n  approvers: [requester]\n",
       {.action = Action::add, .approvers = {"role:a"}, .operations = {"POST /pay/1"}},
       "approval:\n  - required_for:\n      operations:\n        - {methods: [POST], path: "
       "/pay/1}\n    approvers: [\"role:a\"]\n"
       "  - required_for: {methods: [POST]}\n    # Who.\n    approvers: [requester]\n"},
      {"approval:\n  - relayers: [bot]\n    decide_with: relayed\n    required_for: {methods: "
       "[POST]}\n    approvers:\n      - requester  # hers\n",
       {.approvers = {"requester", "role:a"}, .decide_with = "direct"},
       "approval:\n  -\n    decide_with: direct\n    required_for: {methods: [POST]}\n    "
       "approvers:\n      - requester  # hers\n      - \"role:a\"\n"},
      {"approval:\n  - {required_for: {methods: [POST]}, approvers: [requester], summary: 'No. "
       "#1'}  # why\n",
       {.timeout_s = "60"},
       "approval:\n  - {required_for: {methods: [POST]}, approvers: [requester], summary: \"No. "
       "#1\", timeout_s: 60}  # why\n"},
      {listed + "- required_for: {methods: [GET]}\n  approvers: [requester]\nhold_s: 1\n",
       {.action = Action::remove, .rule = 1},
       listed + "hold_s: 1\n"},
      {listed, {.action = Action::remove}, ""},
  };
  for (const auto& [before, edit, after] : rows)
    EXPECT_EQ(get_edited_text(build_policy(before), edit), build_policy(after));
}

TEST(RuleEdits, KeepTheBomAndLineEndings) {
  const std::string api =
      "\uFEFFapis:\r\n  shop:\r\n    base_url_env: S\r\n    auth: none\r\n    allowed_methods: "
      "[POST]\r\n"
      "    approval:\r\n      required_for: {methods: [POST]}\r\n      approvers: [requester]\r\n";
  EXPECT_EQ(get_edited_text(api, {.timeout_s = "60"}), api + "      timeout_s: 60\r\n");
}

TEST(RuleEdits, NeverModifyAnotherApiThroughAnAnchor) {
  const std::string rest =
      "    base_url_env: S\n    auth: none\n    allowed_methods: [POST]\n"
      "    approval:\n      required_for: {methods: [POST]}\n      approvers: [requester]\n";
  EXPECT_THAT(get_edited_text("apis:\n  shop: &a\n" + rest + "  mail: *a\n", {.timeout_s = "60"}),
              ::testing::HasSubstr("through an anchor"));
  const std::string merging =
      "apis:\n  mail: &a\n" + rest + "  shop:\n    <<: *a\n    revision: 1\n";
  EXPECT_EQ(get_edited_text(merging, {.timeout_s = "60"}),
            merging +
                "    approval:\n      required_for: {methods: [POST]}\n      approvers: "
                "[requester]\n      timeout_s: 60\n");
}

TEST(RuleEdits, RejectAmbiguousOrInvalidEdits) {
  const std::string rule = "- {required_for: {methods: [POST]}, approvers: [requester]}\n";
  const std::string two = build_policy("approval:\n" + rule + rule);
  const std::pair<RuleEdit, const char*> rows[] = {
      {{.timeout_s = "60"}, "choose one with --rule 0 to 1"},
      {{.action = Action::remove, .rule = 2}, "choose one with --rule 0 to 1"},
      {{.action = Action::add, .methods = {"POST"}}, "a new rule needs --approvers"},
      {{.rule = 0, .timeout_s = "5"}, "timeout_s must be a whole number from 30 to 86400"},
      {{.rule = 0, .approvers = {"x]\nauth: y"}}, "must be requester or role:NAME"},
  };
  for (const auto& [edit, message] : rows)
    EXPECT_THAT(get_edited_text(two, edit), ::testing::HasSubstr(message));
}

}  // namespace
}  // namespace holdpoint::policy
