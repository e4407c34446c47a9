#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "gateway/net/socket.hpp"

namespace holdpoint {

// An IPv6 address, or an IPv4 address in its mapped form (::ffff:a.b.c.d).
using IpAddress = std::array<std::uint8_t, 16>;

std::optional<IpAddress> parse_ip_address(std::string_view text);
IpAddress get_ip_address(const SocketAddress& address);

// An address range in CIDR notation. Without a prefix length it is one address.
struct IpNetwork {
  static std::optional<IpNetwork> parse_cidr(std::string_view text);
  [[nodiscard]] bool contains(const IpAddress& candidate) const;

  IpAddress address{};
  unsigned prefix_bits = 128;
};

// True for `localhost`, its subdomains and loopback addresses. `host` is in lower case.
bool is_loopback_host(std::string_view host);

// False for loopback, private, link-local, multicast and other special-purpose addresses, also when
// a NAT64 or 6to4 address embeds one.
bool is_public_address(const IpAddress& address);

}  // namespace holdpoint
