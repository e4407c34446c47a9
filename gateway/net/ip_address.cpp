#include "gateway/net/ip_address.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <initializer_list>

#include "policy/base/ascii.hpp"

namespace holdpoint {
namespace {

IpAddress map_ipv4_address(const void* bytes) {
  IpAddress address{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};
  std::memcpy(&address[12], bytes, 4);
  return address;
}

bool is_in_any_network(const IpAddress& address, std::initializer_list<std::string_view> networks) {
  return std::ranges::any_of(networks, [&](std::string_view cidr) {
    return IpNetwork::parse_cidr(cidr).value().contains(address);
  });
}

}  // namespace

std::optional<IpAddress> parse_ip_address(std::string_view text) {
  const std::string terminated(text);
  IpAddress address{};
  if (::inet_pton(AF_INET6, terminated.c_str(), address.data()) == 1) return address;
  if (::inet_pton(AF_INET, terminated.c_str(), address.data()) != 1) return std::nullopt;
  return map_ipv4_address(address.data());
}

IpAddress get_ip_address(const SocketAddress& address) {
  if (address.size() == sizeof(sockaddr_in)) {
    return map_ipv4_address(&address[offsetof(sockaddr_in, sin_addr)]);
  }
  IpAddress bytes{};
  std::memcpy(bytes.data(), &address[offsetof(sockaddr_in6, sin6_addr)], bytes.size());
  return bytes;
}

std::optional<IpNetwork> IpNetwork::parse_cidr(std::string_view text) {
  const auto [address_text, length_text] = ascii::split_once(text, '/');
  const auto parsed = parse_ip_address(address_text);
  if (!parsed) return std::nullopt;
  if (length_text.empty()) return IpNetwork{*parsed};
  const unsigned max_bits = address_text.contains(':') ? 128 : 32;
  const auto bits = ascii::parse_integer<unsigned>(length_text);
  if (!bits || *bits > max_bits) return std::nullopt;
  return IpNetwork{*parsed, 128 - max_bits + *bits};
}

bool IpNetwork::contains(const IpAddress& candidate) const {
  const unsigned byte_count = prefix_bits / 8, bit_count = prefix_bits % 8;
  return std::memcmp(address.data(), candidate.data(), byte_count) == 0 &&
         (bit_count == 0 || (address[byte_count] ^ candidate[byte_count]) >> (8 - bit_count) == 0);
}

bool is_loopback_host(std::string_view host) {
  const auto address = parse_ip_address(host);
  return address ? is_in_any_network(*address, {"127.0.0.0/8", "::1"})
                 : host == "localhost" || host.ends_with(".localhost");
}

// The ranges are those of IANA's special-purpose address registries.
bool is_public_address(const IpAddress& address) {
  IpAddress effective = address;
  if (is_in_any_network(address, {"64:ff9b::/96"})) effective = map_ipv4_address(&address[12]);
  if (is_in_any_network(address, {"2002::/16"})) effective = map_ipv4_address(&address[2]);
  return is_in_any_network(effective, {"0.0.0.0/0", "2000::/3"}) &&
         !is_in_any_network(
             effective,
             {"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16",
              "172.16.0.0/12", "192.0.0.0/24", "192.0.2.0/24", "192.168.0.0/16", "198.18.0.0/15",
              "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3", "2001::/23", "2001:db8::/32"});
}

}  // namespace holdpoint
