#include "approval/view.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "approval/access.hpp"
#include "approval/outcome.hpp"
#include "approval/serialization.hpp"
#include "policy/base/serialization.hpp"
#include "policy/body/json.hpp"
#include "tests/approval/records.hpp"

namespace holdpoint::approval::sample {
namespace {

TEST(View, ShowsTheGrantOnlyToThoseWhoMayDecide) {
  const struct {
    const char* name;
    Principal reader;
    bool sees, decides;
  } rows[] = {
      {"requester", make_person("alice"), true, true},
      {"frontend", make_frontend("alice"), true, true},
      {"role holder", make_person("bob", {"sales", "ops"}), true, true},
      {"caller", make_agent(), true, false},
      {"auditor", make_auditor(), true, false},
      {"stranger", make_person("bob"), false, false},
      {"the requester's other agent", make_agent("alice", "other"), false, false},
      {"the agent, for someone else", make_agent("bob"), false, false},
      {"the caller's twin in another tenant", move_to_other_tenant(make_agent()), false, false},
  };
  const Record record = make_pending();
  for (const auto& row : rows) {
    SCOPED_TRACE(row.name);
    const auto seen = build_view(record, row.reader, start);
    ASSERT_EQ(seen.has_value(), row.sees);
    if (!seen) continue;
    EXPECT_EQ(seen->record.grant, row.decides ? "grant" : "");
    EXPECT_EQ(seen->record.salt, "");
    const auto filed = get_call_visibility_scopes(record.caller, record.requirements);
    EXPECT_NE(std::ranges::find_first_of(filed, get_reader_visibility_scopes(row.reader)),
              filed.end());
  }
  EXPECT_EQ(build_channel_view(record, start).record.grant, "");
}

TEST(View, PendingApprovalPastItsExpiryIsExpired) {
  EXPECT_EQ(build_view(make_pending(), make_agent(), start + 900s)->record.status, Status::expired);
}

TEST(View, JoinsTheRecordTheCardAndTheRelayInOneObject) {
  const policy::RedactedRequest card{
      "{}", R"({"a":"b"})", R"({"n":9007199254740993})", "json", {"note"}};
  View seen = *build_view(make_rejected(), make_person("alice"), start);
  for (const char* relay : {"", "{}", R"({"effect":{"path":"/pay"}})"}) {
    seen.stored_content = make_shared_bytes(encode_content(card, relay));
    const auto document = policy::parse_json(to_json(seen));
    ASSERT_TRUE(document) << to_json(seen);
    const auto root = document->get_root();
    EXPECT_EQ(root["status"].get_text(), "rejected");
    EXPECT_EQ(root["body"]["n"].get_text(), "9007199254740993");
    EXPECT_EQ(root["effect"]["path"].get_text(), std::string_view(relay).size() > 2 ? "/pay" : "");
    EXPECT_EQ(policy::to_json(root["decisions"]),
              R"([{"who":"alice","via":"key","actor":null,"decision":"reject",)"
              R"("comment":"too dear","at":"2030-01-01T00:00:01.000Z"}])");
  }
}

TEST(StatusError, DescribesEachStatus) {
  const struct {
    Record record;
    int status;
    const char *code, *says;
  } rows[] = {
      {make_pending(), 403, "approval_pending", "not been sent yet"},
      {make_pending(), 403, "approval_pending",
       "the requester (alice) or a person with the role ops"},
      {make_pending(), 403, "approval_pending", "repeat the identical call"},
      {make_pending({.approvers = {"role:ops"}, .quorum = 2}), 403, "approval_pending",
       "2 different people"},
      {make_approved(), 403, "approval_pending", "on its way"},
      {apply_at(make_approved(), Defer{.expired_token = "token"}), 403, "approval_pending",
       "a fresh token"},
      {make_sending(), 403, "approval_pending", "on its way"},
      {make_sent(), 403, "reply_unavailable", "Do not repeat it"},
      {make_unknown(), 502, "outcome_unknown", "may or may not"},
      {make_failed(), 502, "upstream_failed", "no route"},
      {make_rejected(), 403, "approval_rejected", "too dear"},
      {make_expired(), 403, "approval_expired", "nobody approved it"},
      {make_withdrawn(), 403, "approval_stale", "withdrawn"},
      {make_voided(), 403, "approval_stale", "the policy changed"},
  };
  for (const auto& row : rows) {
    const HttpError notice = build_status_error(row.record);
    EXPECT_EQ(notice.status, row.status);
    EXPECT_EQ(notice.code, row.code);
    EXPECT_NE(notice.message.find(row.says), std::string::npos) << notice.message;
  }
}

TEST(Serialization, KeepsEveryFieldAndRefusesOtherBytes) {
  Record full = apply_at(make_unknown(make_pending({{"requester"},
                                                    1,
                                                    true,
                                                    {"bot"},
                                                    StandingLimit{2, 3s},
                                                    "url",
                                                    "7",
                                                    4,
                                                    Priority::low,
                                                    50s,
                                                    "Key",
                                                    "rule"})),
                         Join{"key", "fresh", false, "replica"});
  full.delivery = {"key", "reservation", start + 9s};
  full.refusal_counts = {{"alice", "bot", 2}};
  full.joined_count = full.abandoned_count = 3;
  full.was_restored = true;
  full.caller.chain = {"planner"};
  full.operation_id = full.run = full.tool = full.reason = full.api_hash = "text";
  full.standing_scope = full.standing_from = full.repeats = "more";
  full.decides = {"b2"};
  full.sequence = full.visible_version = 5;
  for (const Record& record :
       {full, apply_at(make_sent(), ResultDelivered{}), make_sent(), make_sending()}) {
    const std::string header = encode_header(record), state = encode_state(record);
    EXPECT_EQ(decode_record(header, state), record);
    EXPECT_FALSE(decode_record(header, state.substr(0, state.size() - 1)));
    EXPECT_FALSE(decode_record("\x06" + header.substr(1), state)) << "another format";
    EXPECT_FALSE(decode_record(header, serialize(2, 1LL << 62))) << "an unknown tag";
  }
  const StandingPermission standing =
      create_standing_permission("s1", full, make_person("alice"), {2, 3s}, start);
  EXPECT_EQ(decode_standing(encode_value(standing)), standing);
  const Request request{"PUT", "/a?b", {{"C", "d"}}, std::string("\0\xff", 2)};
  EXPECT_EQ(decode_request(encode_value(request)), request);
}

TEST(Standing, CoversOnlyItsScopeWhileItLastsAndNeverARepeat) {
  Record call = make_pending();
  call.standing_scope = "scope";
  StandingPermission standing =
      create_standing_permission("s1", call, make_person("bob"), {1, 60s}, start);
  EXPECT_TRUE(covers_call(standing, call, start + 59s));
  EXPECT_FALSE(covers_call(standing, call, start + 60s));
  EXPECT_FALSE(covers_call(standing, make_pending(), start));
  Record repeat = call;
  repeat.repeats = "a0";
  EXPECT_FALSE(covers_call(standing, repeat, start));

  Record parked = call;
  const Transition used = park_under_permission(standing, parked, std::nullopt, make_context(1s));
  EXPECT_EQ(parked.status, Status::approved);
  EXPECT_NE(used.event.value().detail.find(R"("standing_from":"a1")"), std::string::npos);
  EXPECT_FALSE(covers_call(standing, call, start + 2s));
}

}  // namespace
}  // namespace holdpoint::approval::sample
