#include <gtest/gtest.h>

#include "policy/body/form.hpp"
#include "policy/body/form_guard.hpp"
#include "policy/body/json.hpp"
#include "policy/body/multipart_guard.hpp"
#include "tests/policy/body/sample_body.hpp"

namespace holdpoint::policy {
namespace {

std::string describe_lookup(const Fields& fields, std::string_view path) {
  std::string seen;
  fields.visit_matches(*FieldPath::parse_path(path), [&](const Field& field) {
    if (!seen.empty()) seen += ' ';
    if (field.state == Field::State::found) seen += to_json(field.value);
    if (field.state == Field::State::missing) seen += "missing";
    if (field.state == Field::State::ambiguous) seen += "unclear";
  });
  return seen;
}

TEST(BodyView, ResolvesFieldsOrReportsAmbiguity) {
  const struct {
    const char* type;
    std::string body;
    const char *path, *expected;
  } cases[] = {
      {json_type, R"({"a":{"b":100000.000000000001}})", "a.b", "100000.000000000001"},
      {json_type, R"({"a":-123456789012345678901234567890})", "a",
       "-123456789012345678901234567890"},
      {json_type, "\xEF\xBB\xBF{\"\\u0061\":\"x\\ny\"}", "a", R"("x\ny")"},
      {json_type, R"({"a":1,"a":1})", "a", "unclear"},
      {json_type, R"({"a":1,"A":2})", "a", "unclear"},
      {json_type, R"({"ſum":2})", "sum", "unclear"},
      {json_type, R"({"a":null})", "a.b", "missing"},
      {json_type, R"({"a":"text"})", "a.b", "unclear"},
      {json_type, R"({"a":[{"p":1},{},{"p":3}]})", "a[*].p", "1 missing 3"},
      {json_type, R"({"a":[]})", "a[*]", ""},
      {json_type, R"({"a":{"p":1}})", "a[*]", "unclear"},
      {json_type, "[4,5]", "[1]", "5"},
      {json_type, R"({"a":1,})", "a", "unclear"},
      {json_type, R"({"a":1}{"a":2})", "a", "unclear"},
      {json_type, "", "a", "missing"},
      {"application/vnd.api+json; charset=\"UTF-8\"", R"({"a":1})", "a", "1"},
      {"application/json; charset=iso-8859-1", R"({"a":1})", "a", "1"},
      {"application/json; charset=iso-8859-1", R"({"a":"é"})", "a", "unclear"},
      {"text/plain", R"({"a":1})", "a", "unclear"},
      {nullptr, "a=1", "a", "unclear"},
      {form_type, R"({"a":5000,"x":"&a=5&"})", "a", "unclear"},
      {form_type, "a%5Bb%5D=1+2&a[c]=3", "a.b", R"("1 2")"},
      {form_type, "a[0][p]=1&a[1][p]=2&a[0][q]=3", "a[*].p", R"("1" "2")"},
      {form_type, "a[]=1&a[]=2", "a[1]", R"("2")"},
      {form_type, "a=1&a=2", "a", "unclear"},
      {form_type, "a=1&a=2", "a[*]", R"("1" "2")"},
      {form_type, "a=1&[a]=2", "a", "unclear"},
      {form_type, "a=1&+a=2", "a", "unclear"},
      {form_type, "a=good;evil&b=1", "a", "unclear"},
      {form_type, "a=good;evil&b=1", "b", R"("1")"},
      {form_type, "x=1;a=2", "a", "unclear"},
      {form_type, "a.b=1", "a.b", R"("1")"},
      {form_type, "a.b=1&a[b]=2", "a.b", "unclear"},
      {multipart_type, build_multipart({{"name=\"a[b]\"", "1\r\n"}, {"name=c", ""}}), "a.b",
       R"("1\r\n")"},
      {multipart_type, build_multipart({{"name=\"größe\"", "1"}}), "größe", R"("1")"},
      {multipart_type, build_multipart({{"name=f; filename=\"é.txt\"", "x"}}), "f.filename",
       R"("é.txt")"},
      {multipart_type, build_multipart({{"name=a; name=b", "1"}}), "a", "unclear"},
      {multipart_type, build_multipart({{"x=\"; name=a\"; name=b", "1"}}), "a", "unclear"},
      {multipart_type, build_multipart({{"name*=utf-8''%61bc", "1"}}), "abc", "unclear"},
      {multipart_type, build_multipart({{"name=a", "1"}}) + build_multipart({{"name=a", "2"}}), "a",
       "unclear"},
      {multipart_type, build_multipart({{"name=a", "1\n--XyZ\n"}}), "a", "unclear"},
  };
  for (const auto& test_case : cases) {
    const SampleBody body(test_case.type, test_case.body);
    ASSERT_TRUE(body.view) << test_case.body;
    EXPECT_EQ(describe_lookup(body.view->get_fields(), test_case.path), test_case.expected)
        << test_case.body;
  }
}

TEST(BodyView, RejectsAmbiguousContentHeaders) {
  const struct {
    const char* type;
    std::vector<HeaderView> more;
    int status;
  } cases[] = {{json_type, {{"content-type", form_type}}, 400},
               {json_type, {{"Content_Type", form_type}}, 400},
               {"text/plain; a=b, application/json", {}, 400},
               {"application/json; charset=utf-16", {}, 415},
               {"application/json; charset=utf-8; charset=utf-7", {}, 415},
               {"multipart/form-data", {}, 400},
               {"multipart/form-data; boundary=a; boundary=b", {}, 400},
               {"multipart/form-data; x=\"boundary=a\"; boundary*=''b", {}, 400}};
  for (const auto& test_case : cases) {
    const SampleBody body(test_case.type, "{}", test_case.more);
    ASSERT_FALSE(body.view) << test_case.type;
    EXPECT_EQ(body.view.error().status, test_case.status) << test_case.type;
  }
  EXPECT_EQ(SampleBody(json_type, std::string("{\0}\0", 4)).view.error().status, 415);
}

TEST(BodyView, DetectsMethodOverrideVariants) {
  const struct {
    const char* type;
    std::string body;
    bool overrides;
  } cases[] = {
      {json_type, R"({"a":1,"_METHOD":"PUT"})", true},
      {json_type, R"({"\u005fmeth\u006Fd":"PUT"})", true},
      {json_type, "{_method:'PUT'}", true},
      {"text/plain", R"({"_method":"PUT"})", true},
      {json_type, R"({"a":{"_method":"PUT"},"payment_method":"_method"})", false},
      {json_type, R"({"payment_method":)", false},
      {nullptr, "_method=PUT", true},
      {"text/plain", "_method=PUT", false},
      {form_type, "a=1;%5Fmethod[]=PUT", true},
      {form_type, "a[_method]=1&b=_method&_methods=1", false},
      {multipart_type, build_multipart({{"name=\"_Method\"", "PUT"}}), true},
      {multipart_type, build_multipart({{"name=\"_meth\\od\"", "PUT"}}), true},
      {multipart_type, build_multipart({{"name*0=_met; name*1=hod", "PUT"}}), true},
      {multipart_type, build_multipart({{"name=a; filename=_method", "name=_method"}}), false}};
  for (const auto& test_case : cases) {
    EXPECT_EQ(SampleBody(test_case.type, test_case.body).view->has_method_override(),
              test_case.overrides)
        << test_case.body;
  }
}

TEST(MultipartGuard, RejectsMethodOverrideAtAnyChunkBoundary) {
  const std::string clean =
      build_multipart({{"name=a", "--Xy\r\n\r\nname=_method"}, {"name=b", "2"}});
  const std::string with_override = build_multipart({{"name=a", "1"}, {"name=_method", "DELETE"}});
  for (std::size_t size = 1; size <= with_override.size(); ++size) {
    const auto count_forwarded_bytes = [&](const std::string& body) {
      MultipartGuard guard("XyZ");
      std::size_t at = 0;
      while (at < body.size() && guard.check_chunk(body.substr(at, size))) at += size;
      return std::min(at, body.size());
    };
    EXPECT_EQ(count_forwarded_bytes(clean), clean.size()) << size;
    EXPECT_LT(count_forwarded_bytes(with_override), with_override.find("DELETE")) << size;
  }
}

TEST(FormGuard, RejectsMethodOverrideAtAnyChunkBoundary) {
  const std::string body =
      "payment_method=card&a=_method=&" + std::string(40, 'x') + "&%5Fmetho%44=PUT";
  for (std::size_t size = 1; size <= body.size(); ++size) {
    FormGuard guard;
    std::size_t at = 0;
    while (at < body.size() && guard.check_chunk(body.substr(at, size))) at += size;
    EXPECT_EQ(at, body.rfind('=') / size * size) << size;
  }
}

TEST(BodyView, EnforcesLimits) {
  const auto build_nested_json = [](std::size_t depth) {
    return std::string(depth, '[') + std::string(depth, ']');
  };
  EXPECT_EQ(SampleBody(json_type, build_nested_json(128)).view->get_kind(), BodyView::Kind::json);
  EXPECT_EQ(SampleBody(json_type, build_nested_json(129)).view->get_limit_error()->status, 400);
  std::string many, deep = "a";
  for (int i = 0; i <= 200'000; ++i) many += "a&";
  for (int i = 0; i < 128; ++i) deep += "[a]";
  EXPECT_EQ(SampleBody(form_type, many).view->get_limit_error()->status, 413);
  EXPECT_EQ(SampleBody(form_type, deep).view->get_limit_error()->status, 400);
  EXPECT_EQ(describe_lookup(parse_query(deep), "b"), "unclear");
}

TEST(FieldPath, RejectsInvalidSyntax) {
  for (const char* text : {"", "a.", ".a", "a..b", "a[", "a[b]", "a[*]b", "a]"}) {
    EXPECT_FALSE(FieldPath::parse_path(text)) << text;
  }
}

}  // namespace
}  // namespace holdpoint::policy
