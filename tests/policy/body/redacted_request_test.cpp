#include "policy/body/redacted_request.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <utility>

#include "policy/base/json_writer.hpp"
#include "policy/body/redacted_value.hpp"
#include "tests/policy/body/sample_body.hpp"

namespace holdpoint::policy {
namespace {

const Redaction masked_names({"cvc", "x_pin", "bank.number", "body.keys[*].d", "_id"});

std::expected<RedactedRequest, HttpError> redact_sample(const SampleBody& body,
                                                        std::string_view query = {}) {
  return redact_request(query, body.headers, *body.view, masked_names);
}

TEST(RedactedRequest, MasksOnlyRedactedValues) {
  const struct {
    const char* type;
    std::string body;
    const char* expected;
    std::size_t notes;
  } cases[] = {
      {json_type, R"({ "z": 9007199254740993, "a": [1.10, {"CVC": {"n": 1}}] })",
       R"({"z":9007199254740993,"a":[1.10,{"CVC":"[redacted]"}]})", 1},
      {json_type, R"({"a":1,"b":2,"a":5000})", R"x({"a":{"(repeated key)":[1,5000]},"b":2})x", 1},
      {json_type, "{oops", R"("{oops")", 1},
      {form_type, R"({"cvc":1})", R"({"cvc":"[redacted]"})", 1},
      {form_type, "card[cvc]=1&card.cvc=2&to=a&to=b",
       R"({"card":{"cvc":"[redacted]"},"card.cvc":"[redacted]","to":["a","b"]})", 1},
      {form_type, "sql=a;b", R"({"sql":"a;b"})", 0},
      {form_type, "cvc=1;amount=9", R"({"cvc":"[redacted]","amount":"9"})", 0},
      {multipart_type, build_multipart({{"name=cvc", "1"}, {"name=f; filename=a.txt", "hi"}}),
       R"({"cvc":"[redacted]","f":{"filename":"a.txt","content":"hi"}})", 0},
      {"image/png", "\xFF",
       R"({"bytes":1,"sha256":"a8100ae6aa1940d0b663bb31cd466142ebbdbd5187131b92d93818987832eb89",)"
       R"("base64":"/w=="})",
       1},
      {nullptr, "", "null", 0}};
  for (const auto& test_case : cases) {
    const auto card = redact_sample(SampleBody(test_case.type, test_case.body));
    ASSERT_TRUE(card) << test_case.body;
    EXPECT_EQ(card->body, test_case.expected);
    EXPECT_EQ(card->notes.size(), test_case.notes) << test_case.body;
  }
}

TEST(RedactedRequest, MasksParametersAndHeaders) {
  const auto card = redact_sample(
      SampleBody(nullptr, "", {{"X-Pin", "1"}, {"To", "a"}, {"to", "b"}}), "cvc=1&q=a+b");
  EXPECT_EQ(card->query, R"({"cvc":"[redacted]","q":"a b"})");
  EXPECT_EQ(card->headers, R"({"x-pin":"[redacted]","to":["a","b"]})");
}

TEST(RedactedRequest, AlwaysMasksCredentialHeaders) {
  for (const char* name : {"Authorization", "x-api-key", "X_Goog_Api_Key", "Private-Token"}) {
    const SampleBody body(nullptr, "",
                          {{name, "own-secret"}, {"X-Page-Token", "7"}, {name, "own"}});
    const auto card = redact_request("", body.headers, *body.view, Redaction());
    EXPECT_FALSE(card->headers.contains("own")) << card->headers;
    EXPECT_TRUE(card->headers.contains(R"("x-page-token":"7")")) << card->headers;
  }
}

TEST(RedactedRequest, WarnsWithTypeAndSizeOfLongOrStructuredMaskedValues) {
  const std::string long_text(1000, 'x');
  std::string many_fields = "n=1";
  for (int index = 0; index < 200; ++index) many_fields += "&cvc=1234567890";
  const struct {
    const char* type;
    std::string body;
    const char* expected;
  } cases[] = {
      {json_type, R"({"cvc":")" + long_text + R"("})", R"("cvc" is a string of 1000 bytes)"},
      {json_type, R"({"cvc":)" + std::string(200, '1') + "}", "is a number of 200 bytes"},
      {json_type, R"({"cvc": {"n": 1}})", "is an object of 7 bytes"},
      {json_type, R"({"a":"{\"cvc\":[1,2]}"})", "is an array of 5 bytes"},
      {form_type, "cvc[amount]=9", "is an object of 14 bytes"},
      {json_type, R"({"url":"/?cvc=)" + long_text + R"("})", R"("url" is text of 1000 bytes)"},
      {"text/xml", "<cvc>" + long_text + "</cvc>", "the body is text of 1000 bytes"},
      {form_type, many_fields, "contain 2000 bytes"}};
  for (const auto& [type, body, expected] : cases) {
    const auto card = redact_sample(SampleBody(type, body));
    EXPECT_THAT(card->notes, ::testing::Contains(::testing::HasSubstr(expected)));
    EXPECT_FALSE(card->body.contains("xxx"));
  }
  EXPECT_TRUE(redact_sample(SampleBody(json_type, R"({"cvc":"123"})"))->notes.empty());
}

TEST(RedactedRequest, MatchesNameVariants) {
  for (const std::string name :
       {"[cvc]", "cvc]", "card[cvc", "card[[cvc]]", "+cvc", "card[+cvc+]", "cvc%00", "cvc[]",
        "cvc.0", "cvc[value]", "[card][cvc]", "xPin", "X-PIN", "x+pin", "bank[number]",
        "bank.number", "a[bank][0][number]", "keys[3][d]", "_id"}) {
    const auto card = redact_sample(SampleBody(form_type, "a=1&" + name + "=9876"), name + "=9876");
    EXPECT_EQ((card->body + card->query).find("9876"), std::string::npos) << name;
  }
  EXPECT_EQ(redact_sample(SampleBody(json_type, R"({"card[cvc]":1,"bank":[{"number":2}]})"))->body,
            R"({"card[cvc]":"[redacted]","bank":[{"number":"[redacted]"}]})");
}

TEST(RedactedRequest, DoesNotMaskSimilarNamesOrFreeText) {
  for (const std::string name :
       {"number", "bank[a][number]", "id", "cvcs", "a_cvc", "amount%00[cvc]", "amount%00.cvc",
        "cvc.js", "files[cvc.js][content]", "cvc.1.js", "cvc..js", "cvc[.js", "cvc].js", "x[cvc]y",
        "a[cvc.1.js]"}) {
    EXPECT_NE(redact_sample(SampleBody(form_type, name + "=9876"))->body.find("9876"),
              std::string::npos)
        << name;
  }
  for (const std::string json :
       {R"({"text":"set cvc=1 now"})", R"({"a":"{ \"b\": 1 }"})", R"x({"sh":"{ a(cvc: \"b\") }"})x",
        R"({"code":"{\"cvc\": 1, // no JSON"})", R"({"to":"a@a.test;cvc=x,b@b.test"})",
        R"({"url":"https://a.test&cvc=@b.test/"})", R"({"path":"/tmp/a.cvc=/../../etc"})",
        R"({"html":"<p><cvc>Pay 9000</cvc></p>"})", R"({"files":{"cvc.js":{"content":"x"}}})"}) {
    const auto card = redact_sample(SampleBody(json_type, json));
    EXPECT_EQ(card->body, json);
    EXPECT_TRUE(card->notes.empty()) << json;
  }
}

TEST(RedactedRequest, MasksFieldsInsideStringsAndAddsNote) {
  const struct {
    const char* type;
    std::string body;
    const char* expected;
  } cases[] = {
      {multipart_type,
       build_multipart({{"name=m\r\nContent-Type: application/json", R"({"cvc": 1, "n": 2})"}}),
       R"({"m":{"content-type":"application/json","content":"{\"cvc\":\"[redacted]\",\"n\":2}"}})"},
      {multipart_type, build_multipart({{"name=lines", "{\"n\": 1}\n{\"cvc\": 1}\n"}}),
       R"({"lines":"{\"n\": 1}\n{\"cvc\":\"[redacted]\"}\n"})"},
      {form_type, R"(bank={"number":1,"a":"cvc;"})",
       R"({"bank":"{\"number\":\"[redacted]\",\"a\":\"cvc;\"}"})"},
      {json_type, R"(["[\"{\\\"\\\\u0063vc\\\":1}\"]"])",
       R"(["[\"{\\\"cvc\\\":\\\"[redacted]\\\"}\"]"])"},
      {json_type, R"(["https://a.test/?n=1&card%5Bcvc%5D=2#top"])",
       R"(["https://a.test/?n=1&card%5Bcvc%5D=[redacted]#top"])"},
      {json_type, R"(["/café?$top=1&n=O'B&cvc=2!"])", R"(["/café?$top=1&n=O'B&cvc=[redacted]"])"},
      {multipart_type, build_multipart({{"name=f", "n=1&cvc=2\n"}}),
       R"({"f":"n=1&cvc=[redacted]\n"})"},
      {"application/soap+xml", "\uFEFF<a b='>'><cvc><![CDATA[</cvc>]]><cvc>1</cvc></cvc><cvc/></a>",
       "\"\uFEFF<a b='>'><cvc>[redacted]</cvc><cvc/></a>\""},
      {"text/xml", "<bank><!--<cvc>--><n>1</n><!--</cvc>--><number>2</number></bank>",
       R"("<bank><!--<cvc>--><n>1</n><!--</cvc>--><number>[redacted]</number></bank>")"},
      {"text/xml", "<a n='1' p:cvc = '2'><bank number='3'/><cvc v='4'/></a>",
       R"("<a n='1' p:cvc = '[redacted]'><bank number='[redacted]'/><cvc v='[redacted]'/></a>")"},
      {json_type, R"({"Cookie":"a=1; cvc=2"})", R"({"Cookie":"a=1; cvc=[redacted]"})"},
      {json_type, R"({"cookie":"{\"cvc\":1,\"a\":\";cvc=2\",\"n\":3}"})",
       R"({"cookie":"{\"cvc\":\"[redacted]\",\"a\":\";cvc=2\",\"n\":3}"})"},
      {json_type, R"(["a:b://c/#/d?cvc=1","$e&cvc=2"])",
       R"(["a:b://c/#/d?cvc=[redacted]","$e&cvc=[redacted]"])"},
      {"text/xml", "<a><n>1</n><p:CVC\n>2</p:CVC></a>",
       R"("<a><n>1</n><p:CVC\n>[redacted]</p:CVC></a>")"},
      {json_type,
       R"x({"query":"mutation($cvc: Int = 1) { a(bank: {number: [2] }, number: 3, cvc: $cvc) }"})x",
       R"x({"query":"mutation($cvc: Int = [redacted]) { a(bank: {number: [redacted] }, number: 3, cvc: $cvc) }"})x"},
      {"application/graphql", R"x({ a(cvc: {cvc: "1"} n: 2) })x",
       R"x("{ a(cvc: [redacted] n: 2) }")x"}};
  for (const auto& test_case : cases) {
    const auto card = redact_sample(SampleBody(test_case.type, test_case.body));
    ASSERT_TRUE(card) << test_case.body;
    EXPECT_EQ(card->body, test_case.expected);
    EXPECT_EQ(card->notes, std::vector{std::string(masked_text_note)}) << test_case.body;
  }
  const auto card = redact_sample(SampleBody(nullptr, "", {{"Cookie", "a=$1; cvc=\"2\""}}),
                                  "v=%7B%22cvc%22:1%7D");
  EXPECT_EQ(card->headers, R"({"cookie":"[redacted]"})");
  EXPECT_EQ(card->query, R"({"v":"{\"cvc\":\"[redacted]\"}"})");
}

TEST(RedactedRequest, RejectsUnmaskableFields) {
  EXPECT_FALSE(redact_sample(SampleBody(nullptr, "amount=5&cvc=123")));
  EXPECT_FALSE(redact_sample(SampleBody("application/x-ndjson", "{}\n{\"cvc\":123}")));
  EXPECT_FALSE(redact_sample(SampleBody(form_type, R"({"cvc":123,})")));
  EXPECT_FALSE(redact_sample(SampleBody("text/plain", "{'xPin' : 1}")));
  EXPECT_FALSE(redact_sample(SampleBody(nullptr, "name=Zo\xEB&cvc=123")));
  EXPECT_FALSE(redact_sample(SampleBody(json_type, R"({"X-Pin":123,})")));
  EXPECT_FALSE(
      redact_sample(SampleBody(multipart_type, build_multipart({{"name=m", R"({"cvc":1,})"}}))));
  EXPECT_TRUE(
      redact_sample(SampleBody(multipart_type, build_multipart({{"name=ini", "[a]\ncvc=1"}}))));
  for (const std::string text :
       {"cvc=$(reboot)", "cvc=x,b@b.test", "https://a.test?cvc=@b.test", "/a?cvc=/../b"}) {
    EXPECT_FALSE(redact_sample(SampleBody(json_type, "[\"" + text + "\"]"))) << text;
  }
  for (const std::string xml : {"cvc=1", "<a><cvc>1</a>", "<cvc>1", "<cvc>1</cvc><!--"}) {
    EXPECT_FALSE(redact_sample(SampleBody("text/xml", xml))) << xml;
  }
  for (const std::string text : {"{{name}}: https://a.test/?cvc={{c}}", "{app=\"a\", cvc=\"1\"}"}) {
    EXPECT_TRUE(redact_sample(SampleBody(multipart_type, build_multipart({{"name=m", text}}))))
        << text;
  }
  for (const std::string code : {"if (cvc.size=0)", "if (cvc==0)", "if mode == 'cvc': pass"}) {
    EXPECT_TRUE(redact_sample(SampleBody("text/plain", code))) << code;
  }
  EXPECT_FALSE(redact_sample(SampleBody(json_type, R"({"cookie":"cvc=1 and more words"})")));
  EXPECT_FALSE(redact_sample(SampleBody(form_type, R"(a=["b",{"cvc":1},])")));
  EXPECT_FALSE(
      redact_sample(SampleBody(json_type, "[\"" + std::string(200, '[') + R"({\"cvc\":1}"])")));
  EXPECT_FALSE(redact_sample(
      SampleBody(json_type, R"(["[\n)" + std::string(200, '[') + R"({\"cvc\":1}"])")));
  EXPECT_TRUE(redact_sample(SampleBody("text/plain", "order number=5")));
  EXPECT_TRUE(redact_sample(SampleBody("image/png", "\x89\x1A cvc=")));
  EXPECT_TRUE(redact_sample(SampleBody("text/plain", "Never ask for a cvc.")));
  EXPECT_EQ(redact_sample(SampleBody(json_type, R"({"cvc":123,})")).error().status, 400);
  EXPECT_EQ(redact_sample(SampleBody(json_type, std::string(500, '['))).error().status, 400);
}

TEST(RedactedRequest, MasksOrRejectsNestedJsonStrings) {
  std::string secret = R"({"cvc":737})", harmless = R"({"n":737})";
  for (int depth = 1; depth <= 6; ++depth) {
    for (std::string* json : {&secret, &harmless}) {
      const std::string inner = std::exchange(*json, "");
      JsonWriter(*json).begin_object().write_field("in", inner).end_object();
    }
    const auto card = redact_sample(SampleBody(json_type, secret));
    EXPECT_EQ(bool(card), depth <= 3) << depth;
    EXPECT_TRUE(!card || card->body.find("737") == std::string::npos) << depth;
    EXPECT_TRUE(redact_sample(SampleBody(json_type, harmless))) << depth;
  }
}

TEST(RedactedValue, MasksWholeStringWithUnmaskableField) {
  const SampleBody body(json_type, R"({"n":1,"link":"/a?cvc=b,c"})");
  const RedactedValue redacted = redact_value(body.view->get_json_root(), false, masked_names);
  EXPECT_EQ(redacted.json, R"({"n":1,"link":"[redacted]"})");
  EXPECT_TRUE(redacted.masks_within_text && redacted.has_unmaskable_field);
}

TEST(Summary, MasksFieldsAndLabelsMissingOrTruncatedValues) {
  EXPECT_EQ(format_summary_text("Cookie", "a=1; cvc=2", masked_names), "a=1; cvc=[redacted]");
  const SampleBody body(
      json_type,
      R"({"card":{"cvc":1},"url":"/?cvc=1","bank":{"number":1},"to":["a","b"],"n":1,"n":2,"long":")" +
          std::string(300, 'x') + R"("})");
  const auto describe = [&](const char* path) {
    return format_summary_field(body.view->get_fields(), *FieldPath::parse_path(path),
                                masked_names);
  };
  EXPECT_EQ(describe("to[*]"), "a, b");
  EXPECT_EQ(describe("card.cvc"), "[redacted]");
  EXPECT_EQ(describe("card"), R"({"cvc":"[redacted]"})");
  EXPECT_EQ(describe("url"), "/?cvc=[redacted]");
  EXPECT_EQ(describe("bank"), R"({"number":"[redacted]"})");
  EXPECT_EQ(describe("none"), "(not given)");
  EXPECT_EQ(describe("n"), "(unclear: read the whole call)");
  EXPECT_EQ(describe("long"), std::string(200, 'x') + "… (cut short)");
}

}  // namespace
}  // namespace holdpoint::policy
