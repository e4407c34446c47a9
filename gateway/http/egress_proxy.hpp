#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "gateway/http/url.hpp"
#include "policy/base/message.hpp"

namespace holdpoint::http {

// An HTTP proxy that the gateway's own connections go through.
struct ProxyServer {
  Origin origin;
  std::string variable;  // the environment variable that named it, for messages
  Headers headers;       // Via, and Proxy-Authorization if the URL has a user
};

// Selects the proxy for each origin, from HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
struct EgressProxy {
  // Returns a variable's value, or an empty string.
  using VariableLookup = std::function<std::string(const std::string& name)>;

  // If `override_variable` is not empty, it names the only variable that is read, and its proxy
  // applies to every host. `trust` verifies an https proxy. No error contains a variable's value.
  static Expected<EgressProxy> read_environment(const VariableLookup& get_variable,
                                                const std::string& override_variable,
                                                const TlsContext::Shared& trust);

  // The process-wide settings. Assign them before any loop runs.
  static EgressProxy& get_global();
  // The Via value of this process, by which it recognizes a request that has looped back to it.
  static const std::string& get_via_value();

  // Returns null for a direct connection.
  [[nodiscard]] const ProxyServer* select_proxy(const Origin& origin) const;

  std::optional<ProxyServer> for_http, for_https;
  std::string no_proxy;
  bool applies_to_loopback = false;
};

}  // namespace holdpoint::http
