#include "policy/base/web_url.hpp"

#include <gtest/gtest.h>

namespace holdpoint {
namespace {

TEST(WebUrls, ParseHostPortAndTarget) {
  const struct {
    const char *given, *host;
    int port;
    const char* text;
  } rows[] = {
      {"HTTPS://API.example.com:443/V1?x[y]=1|2", "api.example.com", 443,
       "https://api.example.com/V1?x[y]=1|2"},
      {"http://127.0.0.1:8080", "127.0.0.1", 8080, "http://127.0.0.1:8080"},
      {"http://[::1]:81/", "::1", 81, "http://[::1]:81/"},
      {"http://orders:?a=b@c", "orders", 80, "http://orders?a=b@c"},
      {"https://10.0.0.1.nip.io:8443/a", "10.0.0.1.nip.io", 8443, "https://10.0.0.1.nip.io:8443/a"},
      {"https://10.0.0.1-eu.example", "10.0.0.1-eu.example", 443, "https://10.0.0.1-eu.example"}};
  for (const auto& row : rows) {
    const auto url = parse_web_url(row.given);
    ASSERT_TRUE(url) << row.given;
    EXPECT_EQ(url->host, row.host);
    EXPECT_EQ(url->port, row.port);
    EXPECT_EQ(url->to_string(), row.text);
  }
}

TEST(WebUrls, InvalidUrlsAreRejected) {
  for (const char* given :
       {"", "example.com", "ftp://example.com", "http://", "http://:80/", "http://u:p@example.com",
        "http://example.com/#a", "http://example.com:0", "http://example.com:65616",
        "http://example.com:327667", "http://example.com:80x", "http://[::1]x", "http://[v1.a]",
        "http://a%2eexample", "http://a\\b", "http://example.com/a b",
        "http://example.com/\r\nX:y"}) {
    EXPECT_FALSE(parse_web_url(given)) << given;
  }
}

TEST(WebUrls, PrefixHasValidPathWithoutTrailingSlash) {
  EXPECT_EQ(parse_url_prefix("https://example.com/v1//")->target, "/v1");
  EXPECT_EQ(parse_url_prefix("https://example.com/")->target, "");
  for (const char* given : {"https://example.com?a", "https://example.com/{version}"}) {
    EXPECT_FALSE(parse_url_prefix(given)) << given;
  }
}

}  // namespace
}  // namespace holdpoint
