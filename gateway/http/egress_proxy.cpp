#include "gateway/http/egress_proxy.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "gateway/net/ip_address.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint::http {
namespace {

// Parses [scheme://][user[:password]@]host[:port][/].
Expected<ProxyServer> parse_proxy_url(const std::string& variable, std::string_view text,
                                      const TlsContext::Shared& trust) {
  std::string_view scheme = "http://";
  if (const auto separator = text.find("://"); separator != std::string_view::npos) {
    scheme = text.substr(0, separator + 3);
    text.remove_prefix(scheme.size());
  }
  Headers headers{{"Via", EgressProxy::get_via_value()}};
  if (const auto separator = text.rfind('@'); separator != std::string_view::npos) {
    const auto [user, password] = ascii::split_once(text.substr(0, separator), ':');
    headers.push_back({"Proxy-Authorization", "Basic " + to_base64(percent_decode(user) + ":" +
                                                                   percent_decode(password))});
    text.remove_prefix(separator + 1);
  }
  auto url = parse_url(fmt::format("{}{}", scheme, text), trust);
  if (!url || url->target.size() > 1) {
    return std::unexpected(
        Error{fmt::format("the variable {} must hold the URL of an http or https proxy, such as "
                          "http://proxy.example.com:3128",
                          variable)});
  }
  return ProxyServer{std::move(url->origin), variable, std::move(headers)};
}

// An entry is `*`, an address, a CIDR range, or a domain with its subdomains, optionally with a
// port.
bool matches_no_proxy_entry(std::string_view entry, const Origin& origin) {
  if (entry == "*") return true;
  if (const auto colon = entry.rfind(':');
      colon != std::string_view::npos && !IpNetwork::parse_cidr(entry) && !entry.ends_with(']')) {
    if (ascii::parse_integer<std::uint16_t>(entry.substr(colon + 1)) != origin.port) return false;
    entry = entry.substr(0, colon);
  }
  if (entry.starts_with('[') && entry.ends_with(']')) entry = entry.substr(1, entry.size() - 2);
  if (const auto address = parse_ip_address(origin.host)) {
    const auto network = IpNetwork::parse_cidr(entry);
    return network && network->contains(*address);
  }
  entry.remove_prefix(std::min(entry.find_first_not_of("*."), entry.size()));
  const std::string domain = ascii::to_lower(entry);
  return !domain.empty() && (origin.host == domain || origin.host.ends_with("." + domain));
}

}  // namespace

Expected<EgressProxy> EgressProxy::read_environment(const VariableLookup& get_variable,
                                                    const std::string& override_variable,
                                                    const TlsContext::Shared& trust) {
  // As in curl, the lower-case name takes precedence.
  const auto select_variable = [&](const std::string& name) {
    if (!override_variable.empty()) return override_variable;
    return get_variable(ascii::to_lower(name)).empty() ? name : ascii::to_lower(name);
  };
  EgressProxy settings{.applies_to_loopback = !override_variable.empty()};
  for (const auto& [name, proxy] : {std::pair("HTTP_PROXY", &settings.for_http),
                                    std::pair("HTTPS_PROXY", &settings.for_https)}) {
    const std::string variable = select_variable(name);
    const std::string value(ascii::trim(get_variable(variable)));
    if (value.empty() && override_variable.empty()) continue;
    auto server = parse_proxy_url(variable, value, trust);
    if (!server) return std::unexpected(server.error());
    *proxy = std::move(*server);
  }
  if (override_variable.empty()) settings.no_proxy = get_variable(select_variable("NO_PROXY"));
  std::ranges::replace(settings.no_proxy, ' ', ',');
  return settings;
}

EgressProxy& EgressProxy::get_global() {
  static EgressProxy settings;
  return settings;
}

const std::string& EgressProxy::get_via_value() {
  static const std::string value = "1.1 holdpoint-" + to_hex(generate_random_bytes(8));
  return value;
}

const ProxyServer* EgressProxy::select_proxy(const Origin& origin) const {
  const auto& proxy = origin.trust || origin.is_tunnel ? for_https : for_http;
  if (!proxy) return nullptr;
  bool is_direct = !applies_to_loopback && is_loopback_host(origin.host);
  ascii::for_each_item(no_proxy, ',', [&](std::string_view entry) {
    is_direct = is_direct || matches_no_proxy_entry(entry, origin);
  });
  return is_direct ? nullptr : &*proxy;
}

}  // namespace holdpoint::http
