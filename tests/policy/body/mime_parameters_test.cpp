#include "policy/body/mime_parameters.hpp"

#include <gtest/gtest.h>

namespace holdpoint::policy {
namespace {

TEST(MimeParameters, DecodesQuotedExtendedAndEncodedValues) {
  const std::pair<std::string, Headers> cases[] = {
      {"", {}},
      {"a = b c ;\r\n D=\"e;\\\"\";", {{"a", "b c"}, {"D", "e;\""}}},
      {"a=--=_Part/[x]; b=\"\"", {{"a", "--=_Part/[x]"}, {"b", ""}}},
      {"f*=iso-8859-1'en'%E9", {{"f", "é"}}},
      {"f*1=%42; f*0*=UTF-8''%41; f*2*=%43", {{"f", "A%42C"}}},
      {"f=\"x=?utf-8?Q?a_=41%42?= =?utf-8?b?w6k=?=y\"", {{"f", "xa A%42éy"}}},
      {"f=\"=?utf-8?B?w6k=?=\"; f*=utf-8''%C3%A9", {{"f", "é"}}}};
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(parse_mime_parameters("form-data; " + text), expected) << text;
  }
}

TEST(MimeParameters, RejectsMalformedOrAmbiguousValues) {
  for (const std::string text :
       {"a", "a=", "a=b;; c=d", "a=b; A=b", "a=\"b", "a=\"b\"c", "a=b\"c", "a=b; a*=utf-8''c",
        "a=(b)c", "a*=b", "a*0=b; a*2=c", "a*=utf-16''b", "a*=utf-8''b%00", "a==?utf-7?Q?b?="}) {
    EXPECT_EQ(parse_mime_parameters("form-data; " + text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace holdpoint::policy
