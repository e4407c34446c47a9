#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "policy/base/error.hpp"

namespace holdpoint {

// An absolute http or https URL with no user, password or fragment.
struct WebUrl {
  bool tls = false;
  std::string host;  // in lower case; an IPv6 address has no brackets
  std::uint16_t port = 0;
  std::string authority;  // the value of Host, which omits the scheme's default port
  std::string target;     // the raw path and query; empty if the URL has neither

  [[nodiscard]] std::string to_string() const {
    return (tls ? "https://" : "http://") + authority + target;
  }
};

// An error message is a predicate, such as "must have a port…", and never contains the URL.
[[nodiscard]] Expected<WebUrl> parse_web_url(std::string_view text);

// Parses a base URL. Its target is empty, or a valid path without a trailing slash.
[[nodiscard]] Expected<WebUrl> parse_url_prefix(std::string_view text);

}  // namespace holdpoint
