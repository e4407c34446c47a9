#pragma once

#include <string_view>

#include "policy/base/message.hpp"
#include "policy/model/policy.hpp"

namespace holdpoint::policy {

// Header names compare without case and with `_` read as `-`, as CGI-style upstreams do.
bool is_same_header(std::string_view a, std::string_view b);

// Routing, method-override, framing, hop-by-hop and Holdpoint-* headers: never forwarded.
bool is_removed_header(std::string_view name);

// Decides which headers of one call are forwarded. It does not allocate, and its arguments must
// outlive it. The gateway separately drops the header that carried the caller's key.
class HeaderFilter {
 public:
  HeaderFilter(const Api& api, HeaderViews headers);

  // False for a removed header, one that Connection names, and one that the gateway sets: the
  // credential's and `requester_header`.
  [[nodiscard]] bool is_forwarded(std::string_view name) const;

 private:
  const Api& api_;
  HeaderViews connection_headers_;  // empty unless a Connection header lists field names
};

}  // namespace holdpoint::policy
