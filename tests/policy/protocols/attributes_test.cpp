#include "policy/protocols/attributes.hpp"

#include <gtest/gtest.h>

#include "policy/body/graphql_document.hpp"
#include "policy/protocols/canonical.hpp"
#include "tests/policy/body/sample_body.hpp"

namespace holdpoint::policy {
namespace {

ProtocolAttributes post_body(Protocol protocol, const std::string& json,
                             std::vector<HeaderView> headers = {}, std::string_view target = "/") {
  const SampleBody body(json_type, json, std::move(headers));
  const auto [path, query] = ascii::split_once(target, '?');
  return read_protocol_attributes(protocol, "POST", path, query, body.headers, *body.view);
}

std::string rpc(const std::string& members) { return R"({"jsonrpc":"2.0",)" + members + "}"; }

TEST(Mcp, ReadsTheToolAndTheKindOfMessage) {
  const ProtocolAttributes call =
      post_body(Protocol::mcp, rpc(R"("id":"7","method":"tools/call","params":{"name":"pay"})"),
                {{"Mcp-Method", "tools/call"}, {"Mcp-Name", "=?base64?cGF5?="}});
  EXPECT_EQ(call.error, "");
  EXPECT_EQ(call.tool, "pay");
  EXPECT_EQ(call.rpc_id, R"("7")");
  EXPECT_FALSE(call.needs_no_allow_entry);
  for (const char* routine :
       {R"("id":1,"method":"initialize")", R"("id":1,"result":{})",
        R"("id":1,"method":"subscriptions/listen")", R"("method":"notifications/cancelled")"}) {
    const ProtocolAttributes attributes = post_body(Protocol::mcp, rpc(routine));
    EXPECT_TRUE(attributes.error.empty() && attributes.needs_no_allow_entry) << routine;
  }
  EXPECT_TRUE(
      read_protocol_attributes(Protocol::mcp, "DELETE", "/mcp", "", {}, {}).needs_no_allow_entry);
  EXPECT_FALSE(read_protocol_attributes(Protocol::mcp, "DELETE", "/users/1", "", {}, {})
                   .needs_no_allow_entry);
}

TEST(Mcp, ReportsJsonSyntaxErrorAndKeepsRequestId) {
  const ProtocolAttributes cut = post_body(
      Protocol::mcp,
      rpc(R"("id":7,"method":"tools/call","params":{"name":"a","arguments":["\ud83d"]})"));
  EXPECT_EQ(
      cut.error,
      "the body is not valid JSON: the escape at byte 82 is half of a surrogate pair, as when "
      "text is cut inside an emoji; leave it out or send the whole character");
  EXPECT_EQ(cut.rpc_id, "7");
  EXPECT_FALSE(cut.needs_no_allow_entry);
  const std::pair<std::string, std::string> rows[] = {
      {R"({"query":"\ude00"})", "byte 11 is half of a surrogate pair"},
      {R"({"query":"\ud83d\ud83d\ude00"})", "byte 11 is half of a surrogate pair"},
      {"{\"query\":\"Zo\xEB\"}", "it is not UTF-8"},
      {R"({"query":"\ud83d\ude00\\ud83d",})", "syntax error at byte 32"}};
  for (const auto& [body, expected_error] : rows) {
    for (const Protocol protocol : {Protocol::jsonrpc, Protocol::graphql}) {
      const std::string refusal = post_body(protocol, body).error;
      EXPECT_NE(refusal.find(expected_error), std::string::npos) << body << ": " << refusal;
    }
  }
}

TEST(Mcp, RejectsAmbiguousRequests) {
  for (const char* members : {R"("method":"tools/call","params":{"name":"pay"})",
                              R"("id":1,"method":"tools/call","params":{"name":"a","name":"pay"})",
                              R"("id":1,"method":"tools/call","params":{"name":"a","Name":"pay"})",
                              R"("id":1,"method":"tools/call","params":{"name":"pay "})",
                              R"("id":1,"method":"tools/call","params":["pay"])",
                              R"("id":1,"method":"ping","method":"tools/call")",
                              R"("id":1,"result":{},"Method":"tools/call")"}) {
    EXPECT_NE(post_body(Protocol::mcp, rpc(members)).error, "") << members;
  }
  const std::string read = rpc(R"("id":1,"method":"tools/call","params":{"name":"read"})");
  EXPECT_NE(post_body(Protocol::mcp, read, {{"Mcp-Name", "pay"}}).error, "");
  EXPECT_NE(post_body(Protocol::mcp, "[" + read + "]").error, "");
}

TEST(A2a, RejectsRepeatedDecisionKey) {
  const auto send = [](const std::string& data) {
    return post_body(
        Protocol::a2a,
        rpc(R"("id":1,"method":"message/send","params":{"message":{"parts":[{"data":)" + data +
            "}]}}"));
  };
  EXPECT_EQ(send(R"({"decision":"reject"})").a2a_decision, A2aDecision::reject);
  EXPECT_NE(send(R"({"decision":"reject","decision":"approve"})").error, "");
  EXPECT_NE(send(R"({"Decision":"approve"})").error, "");
}

std::string format_fields(const std::vector<GraphqlField>& fields) {
  std::string text;
  for (const auto& field : fields)
    text += "qms"[static_cast<int>(field.type)] + (":" + field.name + " ");
  return text;
}

TEST(Graphql, FindsTheRootFieldsOfTheOperationThatRuns) {
  const struct {
    const char *document, *operation, *expected;
  } rows[] = {
      {"{a{b ...F} c} fragment F on T {d}", "", "q:a q:c "},
      {"query A{a} mutation B{safe: drop(id: 1) @skip(if: true)}", "B", "m:drop "},
      {"mutation($a: [In!]! = [{x: -1.5e3}] @d){...F ... on M {b} ...{c}} fragment F on M {...G a} "
       "fragment G on M {...F d}",
       "", "m:b m:c m:a m:d "},
      {R"(subscription{a(s: "} \" b {", t: """ \""" } c { """) # } d {)"
       "\r e}",
       "", "s:a s:e "},
      {"query query{on ...online} fragment online on Q {mutation}", "query", "q:on q:mutation "},
      {R"x("{ b }" mutation M("""a \""" b""" $a: Int = 1 "" $b: Int){a ...F} """d""" fragment F on M {c})x",
       "", "m:a m:c "},
      {R"("description" {a})", "", nullptr},
      {R"("one" "two" query{a})", "", nullptr},
      {"query A{a} mutation B{b}", "", nullptr},
      {"query A{a} mutation A{b}", "A", nullptr},
      {"query A{a}", "B", nullptr},
      {"{...F}", "", nullptr},
      {"{...F} fragment F on Q {a} fragment F on Q {b}", "", nullptr},
      {"{a} type T {b: Int}", "", nullptr},
      {"{a{}}", "", nullptr},
      {"{a", "", nullptr}};
  for (const auto& row : rows) {
    const auto fields = parse_graphql_root_fields(row.document, row.operation);
    ASSERT_EQ(fields.has_value(), row.expected != nullptr) << row.document;
    if (fields) {
      EXPECT_EQ(format_fields(*fields), row.expected) << row.document;
    }
  }
  EXPECT_EQ(parse_graphql_root_fields("{a(b:" + std::string(100'000, '['), "").error().message,
            "the GraphQL document is nested more than 128 deep");
}

TEST(Graphql, ReadsEachFormOfRequest) {
  const Protocol graphql = Protocol::graphql;
  EXPECT_EQ(
      format_fields(read_protocol_attributes(graphql, "GET", "/", "query=mutation%7Ba%7D", {}, {})
                        .graphql_fields),
      "m:a ");
  EXPECT_EQ(
      format_fields(
          post_body(graphql, R"([{"query":"mutation{b}","operationName":null},{"query":"{a a}"}])")
              .graphql_fields),
      "q:a m:b ");
  EXPECT_NE(post_body(graphql, R"({"query":"{a}"})", {}, "/?query=mutation%7Bb%7D").error, "");
  EXPECT_NE(post_body(graphql, R"({"query":"{a}","documentId":"x"})").error, "");
  EXPECT_NE(post_body(graphql, R"({"extensions":{"persistedQuery":{}}})").error, "");
  EXPECT_NE(
      read_protocol_attributes(graphql, "GET", "/", "query=%7Ba%7D&query=%7Bb%7D", {}, {}).error,
      "");
}

std::string build_canonical_text(Protocol protocol, const SampleBody& body) {
  return build_canonical_call(protocol, "POST", "/x", body.headers, *body.view, "Dedupe");
}

// Ledgers store fingerprints of this text, so it must never change.
TEST(Deduplication, CanonicalTextIsStableAcrossReleases) {
  const SampleBody body(
      json_type,
      R"({"z":[1.50,null,true],"é":{},"B":"x","b":"y","a_long_name_2":1,"a_long_name_10":2,"a":3,"":4})",
      {{"X-B", "2"}, {"x-a", "1"}, {"x-b", "1"}, {"User-Agent", "u"}});
  EXPECT_EQ(build_canonical_text(Protocol::http, body),
            "4:POST2:/x16:application/jsonjson64:"
            "6c2b05e25ce6a9cefdce8f4b90da7f7f842ee72f5d75546221ee2860dade887c"
            "3:x-a1:13:x-b1:23:x-b1:1");
}

TEST(Deduplication, IgnoresOnlyInsignificantDifferences) {
  const struct {
    Protocol protocol;
    std::string a, b;
    bool identical;
  } rows[] = {
      {Protocol::http, R"({"a":1,"b":{"c":"x","d":2}})", R"({ "b":{"d":2,"c":"\u0078"}, "a":1 })",
       true},
      {Protocol::http, R"({"a":1})", R"({"a":"1"})", false},
      {Protocol::http, R"({"a":9007199254740993})", R"({"a":9007199254740992})", false},
      {Protocol::http, R"({"a":1,"A":2})", R"({"A":2,"a":1})", false},
      {Protocol::http, "[[1],2]", "[[1,2]]", false},
      {Protocol::http, R"({"id":1})", R"({"id":2})", false},
      {Protocol::mcp, R"({"id":1,"params":{"_meta":{"t":1}}})", R"({"id":"b","params":{}})", true},
      {Protocol::mcp, R"({"params":{"arguments":{"id":1}}})",
       R"({"params":{"arguments":{"id":2}}})", false},
      {Protocol::a2a, R"({"params":{"message":{"messageId":1}}})",
       R"({"params":{"message":{"messageId":2}}})", true}};
  for (const auto& [protocol, a, b, identical] : rows) {
    EXPECT_EQ(build_canonical_text(protocol, {json_type, a}) ==
                  build_canonical_text(protocol, {json_type, b}),
              identical)
        << a;
  }
  const auto read_with_headers = [](std::vector<HeaderView> headers) {
    return build_canonical_text(Protocol::http, {json_type, "{}", std::move(headers)});
  };
  EXPECT_EQ(read_with_headers(
                {{"A", "1"}, {"B", "2"}, {"X-Stainless-Retry-Count", "1"}, {"dedupe", "1"}}),
            read_with_headers(
                {{"b", "2"}, {"a", "1"}, {"Idempotency-Key", "2"}, {"Holdpoint-Reason", "3"}}));
  EXPECT_NE(read_with_headers({{"Stripe-Account", "1"}}),
            read_with_headers({{"Stripe-Account", "2"}}));

  const std::string upload =
      build_canonical_text(Protocol::http, {multipart_type, build_multipart({{"name=a", "1"}})});
  EXPECT_EQ(upload,
            build_canonical_text(Protocol::http, {"multipart/form-data; boundary=\"o=her\"",
                                                  build_multipart({{"name=a", "1"}}, "o=her")}));
  EXPECT_NE(upload, build_canonical_text(Protocol::http,
                                         {multipart_type, build_multipart({{"name=a", "2"}})}));
}

}  // namespace
}  // namespace holdpoint::policy
