#include <gtest/gtest.h>

#include <map>

#include "gateway/http/egress_proxy.hpp"
#include "gateway/net/ip_address.hpp"

namespace holdpoint::http {
namespace {

TEST(IsPublicAddress, AcceptsOnlyGloballyRoutableUnicast) {
  for (const char* text : {"1.1.1.1", "11.0.0.0", "100.63.255.255", "100.128.0.0", "172.15.255.255",
                           "172.32.0.0", "223.255.255.255", "2606:4700::1", "::ffff:8.8.8.8",
                           "64:ff9b::8.8.8.8", "2002:808:808::"}) {
    EXPECT_TRUE(is_public_address(parse_ip_address(text).value())) << text;
  }
  for (const char* text :
       {"0.0.0.0",      "10.255.255.255",   "100.64.0.0",      "127.0.0.2",
        "169.254.1.1",  "172.16.0.0",       "172.31.255.255",  "192.168.1.1",
        "198.19.0.1",   "224.0.0.1",        "255.255.255.255", "::",
        "::1",          "fe80::1",          "fd00::1",         "fec0::1",
        "ff02::1",      "::ffff:127.0.0.1", "::10.0.0.1",      "64:ff9b::10.0.0.1",
        "64:ff9b:1::1", "2002:7f00:1::",    "2001::1"}) {
    EXPECT_FALSE(is_public_address(parse_ip_address(text).value())) << text;
  }
}

TEST(GetIpAddress, ReadsBothAddressFamilies) {
  for (const char* text : {"127.0.0.9", "::1"}) {
    EXPECT_EQ(get_ip_address(resolve_host(text, 443).value().front()), parse_ip_address(text));
  }
}

// Returns the host of the proxy that is selected for `url`, or "direct".
std::string select_proxy_host(std::map<std::string, std::string> variables, std::string_view url) {
  const auto egress = EgressProxy::read_environment(
      [&](const std::string& name) { return variables[name]; }, "", nullptr);
  const auto* const proxy = egress.value().select_proxy(parse_url(url, nullptr).value().origin);
  return proxy != nullptr ? proxy->origin.host : "direct";
}

TEST(EgressProxy, SelectsByScheme) {
  EXPECT_EQ(select_proxy_host({{"HTTPS_PROXY", "a:1"}}, "https://api.test"), "a");
  EXPECT_EQ(select_proxy_host({{"HTTPS_PROXY", "a:1"}}, "http://api.test"), "direct");
  EXPECT_EQ(select_proxy_host({{"HTTP_PROXY", "a:1"}, {"http_proxy", "b:1"}}, "http://api.test"),
            "b");
}

TEST(EgressProxy, BypassesLoopbackAndNoProxyEntries) {
  const struct {
    const char *no_proxy, *host, *expected;
  } cases[] = {{"", "localhost", "direct"},
               {"", "127.1.2.3", "direct"},
               {"", "[::1]", "direct"},
               {"*", "api.test", "direct"},
               {"x.test, Corp.Test", "api.corp.test", "direct"},
               {"x.test .corp.test", "corp.test", "direct"},
               {"*.corp.test", "a.b.corp.test", "direct"},
               {"corp.test", "notcorp.test", "proxy"},
               {"corp.test:8443", "corp.test:8443", "direct"},
               {"corp.test:8443", "corp.test", "proxy"},
               {"10.0.0.0/8", "10.1.2.3", "direct"},
               {"10.0.0.0/9", "10.128.0.0", "proxy"},
               {"2.3", "10.1.2.3", "proxy"},
               {"fd00::/8", "[fd12::1]", "direct"},
               {"[fd00::1]:443", "[fd00::1]", "direct"},
               {",,.", "api.test", "proxy"}};
  for (const auto& [no_proxy, host, expected] : cases) {
    EXPECT_EQ(select_proxy_host({{"HTTP_PROXY", "proxy:1"}, {"NO_PROXY", no_proxy}},
                                std::string("http://") + host + (host[0] == '[' ? ":443" : "")),
              expected)
        << no_proxy << " " << host;
  }
}

}  // namespace
}  // namespace holdpoint::http
