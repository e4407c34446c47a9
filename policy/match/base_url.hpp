#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "policy/base/error.hpp"
#include "policy/model/policy.hpp"

namespace holdpoint::policy {

struct BaseUrl {
  bool tls = false;
  std::string host;  // in lower case; an IPv6 address has no brackets
  std::uint16_t port = 0;
  std::string authority;  // the value of Host
  std::string prefix;     // empty, or a path with no trailing slash
  std::string text;       // scheme, authority and prefix
};

// Validates the API's base URL. An error never contains `value`, which may be secret.
[[nodiscard]] Expected<BaseUrl> parse_base_url(const Api& api, std::string_view value);

// Whether a credential may be sent to `host` in plain HTTP without `allow_http`.
bool is_private_host(std::string_view host);

}  // namespace holdpoint::policy
