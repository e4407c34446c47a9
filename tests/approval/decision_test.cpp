#include <gtest/gtest.h>

#include "approval/access.hpp"
#include "tests/approval/records.hpp"

namespace holdpoint::approval::sample {
namespace {

TEST(Decision, IsLimitedToTheRulesApprovers) {
  const ApprovalRequirements requester{.approvers = {"requester"}}, ops{.approvers = {"role:ops"}};
  const ApprovalRequirements relayed{
      .approvers = {"requester"}, .relayed = true, .relayers = {"bot"}};
  const ApprovalRequirements other_relayer{
      .approvers = {"requester"}, .relayed = true, .relayers = {"other"}};
  Principal with_roles = make_agent("bob");
  with_roles.roles = {"ops"};
  const struct {
    const char* name;
    ApprovalRequirements requirements;
    Principal by;
    const char* refusal;
  } rows[] = {
      {"the requester", requester, make_person("alice"), ""},
      {"their frontend", requester, make_frontend("alice"), ""},
      {"a role holder", ops, make_person("bob", {"ops"}), ""},
      {"a listed relayer", relayed, make_agent(), ""},
      {"the requester, where relaying is allowed", relayed, make_person("alice"), ""},
      {"a stranger", requester, make_person("bob", {"ops"}), "approval_not_found"},
      {"a role in another case", ops, make_person("bob", {"Ops"}), "approval_not_found"},
      {"another customer's frontend", requester, make_frontend("bob"), "approval_not_found"},
      {"a namesake in another tenant", requester, move_to_other_tenant(make_person("alice")),
       "approval_not_found"},
      {"the role in another tenant", ops, move_to_other_tenant(make_person("bob", {"ops"})),
       "approval_not_found"},
      {"another tenant's auditor", ops, move_to_other_tenant(make_auditor()), "approval_not_found"},
      {"an agent that claims roles", ops, with_roles, "approval_not_found"},
      {"a relayer, for another's call", other_relayer, make_agent("alice", "other"),
       "approval_not_found"},
      {"a relayer, for another requester", relayed, make_agent("bob"), "approval_not_found"},
      {"the requester, holding the role", ops, make_person("alice", {"ops"}), "not_an_approver"},
      {"their frontend, at a role's gate", ops, make_frontend("alice"), "not_an_approver"},
      {"an auditor", ops, make_auditor(), "not_an_approver"},
      {"the caller, at a role's gate", ops, make_agent(), "not_an_approver"},
      {"the caller, at a direct gate", requester, make_agent(), "approval_direct_only"},
      {"the caller, not listed", other_relayer, make_agent(), "approval_direct_only"},
  };
  for (const auto& row : rows) {
    EXPECT_EQ(get_error_code(make_pending(row.requirements), make_approve_event(row.by)),
              row.refusal)
        << row.name;
  }
}

TEST(Decision, AnAgentWithNoRequesterRelaysNothing) {
  Record record =
      make_pending({.approvers = {"requester", "role:ops"}, .relayed = true, .relayers = {"bot"}});
  record.caller = make_agent("");
  EXPECT_EQ(get_error_code(record, make_approve_event(make_agent(""))), "not_an_approver");
  EXPECT_EQ(get_error_code(record, make_approve_event(make_frontend(""))), "approval_not_found");
}

TEST(Decision, RefusesInTheDocumentedOrder) {
  const auto decide_as = [](Principal who, const char* grant, const char* digest) {
    return Decide{std::move(who), {.approve = true, .grant = grant, .digest = digest}};
  };
  const Principal alice = make_person("alice");
  const Record voted = apply_at(make_pending({.approvers = {"requester", "role:ops"}, .quorum = 2}),
                                make_approve_event());
  const struct {
    Record record;
    Decide decision;
    int status;
    const char* code;
  } rows[] = {
      {make_expired(), decide_as(make_person("zed"), "", "x"), 404, "approval_not_found"},
      {make_expired(), decide_as(make_auditor(), "", "x"), 403, "not_an_approver"},
      {make_expired(), decide_as(make_agent(), "", "x"), 403, "approval_direct_only"},
      {make_expired(), decide_as(alice, "", "x"), 403, "grant_invalid"},
      {make_expired(), decide_as(alice, "grant", "x"), 409, "approval_digest_mismatch"},
      {make_expired(), decide_as(make_frontend("alice"), "grant", ""), 409,
       "approval_digest_mismatch"},
      {make_expired(), decide_as(alice, "grant", ""), 410, "approval_expired"},
      {make_withdrawn(), make_approve_event(), 409, "approval_stale"},
      {make_voided(), make_approve_event(), 409, "approval_stale"},
      {apply_at(make_approved(), Withdraw{alice}), make_approve_event(), 409, "approval_stale"},
      {make_approved(), make_approve_event(), 409, "grant_consumed"},
      {make_rejected(), make_approve_event(), 409, "grant_consumed"},
      {make_sent(), make_reject_event(), 409, "grant_consumed"},
      {voted, make_approve_event(), 409, "already_voted"},
      {voted, make_approve_event(make_frontend("alice")), 409, "already_voted"},
  };
  for (const auto& row : rows) {
    const auto change = try_apply_event(row.record, row.decision, make_context(2s));
    ASSERT_FALSE(change) << row.code;
    EXPECT_EQ(change.error().code, row.code);
    EXPECT_EQ(change.error().status, row.status) << row.code;
  }
}

TEST(Decision, ReturnsTheSameErrorForEveryInvalidGrant) {
  const auto get_error_message = [](const char* grant) {
    return try_apply_event(make_pending(), Decide{make_person("alice"), {true, grant}},
                           make_context(1s))
        .error()
        .message;
  };
  EXPECT_EQ(get_error_message(""), get_error_message("grann"));
  EXPECT_EQ(get_error_message(""), get_error_message("grant and more"));
}

TEST(Decision, ConsumedGrantErrorNamesTheDecision) {
  using Extensions = decltype(HttpError::extensions);
  EXPECT_EQ(
      try_apply_event(make_rejected(), make_approve_event(), make_context(5s)).error().extensions,
      (Extensions{{"decision", "reject"},
                  {"decided_by", make_rejected().decisions.back().person},
                  {"decided_at", format_time(start + 1s)}}));

  const Record resolved = apply_at(make_unknown(), Resolve{make_person("alice"), {true}});
  EXPECT_EQ(try_apply_event(resolved, make_approve_event(), make_context(5s))
                .error()
                .extensions.at(0)
                .second,
            "approve");
}

TEST(Decision, ExpiryCountsBeforeItIsRecorded) {
  EXPECT_EQ(get_error_code(make_pending(), make_approve_event(), 900s - 1ms), "");
  EXPECT_EQ(get_error_code(make_pending(), make_approve_event(), 900s), "approval_expired");
}

TEST(Decision, AQuorumTakesDifferentPeopleAndOneRejectionEndsIt) {
  const Record one = apply_at(make_pending({.approvers = {"role:ops"}, .quorum = 2}),
                              make_approve_event(make_person("bob", {"ops"})));
  EXPECT_EQ(one.status, Status::pending);
  Principal bob_in_slack = make_person("bob", {"ops"});
  bob_in_slack.via = "slack";
  EXPECT_EQ(get_error_code(one, make_approve_event(bob_in_slack)), "already_voted");
  EXPECT_EQ(apply_at(one, make_approve_event(make_person("carol", {"ops"}))).status,
            Status::approved);
  EXPECT_EQ(apply_at(one, make_reject_event(make_person("carol", {"ops"}))).status,
            Status::rejected);
}

TEST(Decision, IsAuditedWithWhoRolesWhyDigestAndPolicy) {
  const auto change = try_apply_event(
      make_pending(), make_reject_event(make_person("bob", {"ops"})), make_context(1s));
  ASSERT_TRUE(change->event);
  EXPECT_EQ(change->event->type, "rejected");
  EXPECT_EQ(change->event->detail,
            R"({"api":"shop","tenant":"acme","digest":"digest","policy":"policy-hash","who":"bob",)"
            R"("via":"key","roles":["ops"],"comment":"too dear"})");
}

TEST(Decision, BoundsTheComment) {
  Decide decision = make_approve_event();
  decision.request.comment.assign(max_comment_bytes, 'x');
  EXPECT_EQ(get_error_code(make_pending(), decision), "");
  decision.request.comment += 'x';
  EXPECT_EQ(get_error_code(make_pending(), decision), "malformed");
}

TEST(Decision, AStandingPermissionStaysWithinTheRule) {
  const Record offered = make_pending({.approvers = {"requester"},
                                       .relayed = true,
                                       .relayers = {"bot"},
                                       .standing = StandingLimit{5, 60s}});
  const auto add_standing = [](Decide decision, StandingLimit limit) {
    decision.request.standing = limit;
    return decision;
  };
  EXPECT_EQ(get_error_code(offered, add_standing(make_approve_event(), {5, 60s})), "");
  for (const StandingLimit limit : {StandingLimit{6, 60s}, {0, 60s}, {5, 61s}, {5, 0s}}) {
    EXPECT_EQ(get_error_code(offered, add_standing(make_approve_event(), limit)),
              "standing_not_offered");
  }
  EXPECT_EQ(get_error_code(offered, add_standing(make_reject_event(), {1, 1s})),
            "standing_not_offered");
  EXPECT_EQ(get_error_code(offered, add_standing(make_approve_event(make_agent()), {1, 1s})),
            "standing_not_offered");
  EXPECT_EQ(get_error_code(make_pending(), add_standing(make_approve_event(), {1, 1s})),
            "standing_not_offered");
}

TEST(Decision, RequiresAPossibleApprover) {
  EXPECT_TRUE(has_approver(make_agent(), {.approvers = {"requester"}}));
  EXPECT_TRUE(has_approver(make_agent(""), {.approvers = {"requester", "role:ops"}}));
  EXPECT_FALSE(has_approver(make_agent(""), {.approvers = {"requester"}}));
  EXPECT_FALSE(has_approver(make_agent(), {.approvers = {"requester"}, .quorum = 2}));
}

TEST(Withdrawal, IsForTheCallerAndItsRequesterUntilTheSend) {
  const struct {
    Record record;
    Principal by;
    const char* refusal;
  } rows[] = {
      {make_pending(), make_agent(), ""},
      {make_approved(), make_person("alice"), ""},
      {make_pending(), make_frontend("alice"), ""},
      {make_pending(), make_person("bob", {"ops"}), "not_the_caller"},
      {make_pending(), make_agent("alice", "other"), "approval_not_found"},
      {make_sending(), make_agent(), "approval_too_late"},
      {make_sent(), make_agent(), "approval_too_late"},
      {make_unknown(), make_agent(), "approval_too_late"},
      {make_rejected(), make_agent(), "approval_ended"},
      {make_withdrawn(), make_agent(), "no_change"},
  };
  for (const auto& row : rows) {
    EXPECT_EQ(get_error_code(row.record, Withdraw{row.by}), row.refusal)
        << to_string(row.record.status);
  }
}

TEST(Resolution, IsForAPersonWhoMayDecideAndOnlyOfAnUnknown) {
  EXPECT_EQ(apply_at(make_unknown(), Resolve{make_person("bob", {"ops"}), {true}}).status,
            Status::sent);
  EXPECT_EQ(apply_at(make_unknown(), Resolve{make_person("alice"), {false}}).status,
            Status::failed);
  EXPECT_EQ(get_error_code(make_unknown(), Resolve{make_frontend("alice")}),
            "approval_direct_only");
  EXPECT_EQ(get_error_code(make_unknown(), Resolve{make_auditor()}), "not_an_approver");
  EXPECT_EQ(get_error_code(make_sent(), Resolve{make_person("alice")}), "approval_not_unknown");
  const ApprovalRequirements relayed{
      .approvers = {"requester"}, .relayed = true, .relayers = {"bot"}};
  EXPECT_EQ(get_error_code(make_unknown(make_pending(relayed)), Resolve{make_agent()}),
            "approval_direct_only");
}

}  // namespace
}  // namespace holdpoint::approval::sample
