#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "gateway/net/tls_context.hpp"

namespace holdpoint::http {

// A server and how to connect to it. Only equal origins share connections.
struct Origin {
  std::string host;
  std::uint16_t port = 0;
  std::string authority;     // the value of Host
  TlsContext::Shared trust;  // verifies the server; null for plain HTTP
  bool is_tunnel = false;    // the connection carries opaque bytes, and no HTTP request of ours
  bool requires_public_address = false;
  auto operator<=>(const Origin&) const = default;
};

struct Url {
  Origin origin;
  std::string target;  // path and query as written; empty when the URL has neither
};

// Parses an absolute http or https URL. If `trust` is null, https uses the system's roots.
[[nodiscard]] Expected<Url> parse_url(std::string_view text, const TlsContext::Shared& trust);

// Returns "host:port", with brackets around an IPv6 address.
std::string format_host_port(std::string_view host, std::uint16_t port);

}  // namespace holdpoint::http
