#include "gateway/http/url.hpp"

#include <fmt/format.h>

#include "policy/base/web_url.hpp"

namespace holdpoint::http {

Expected<Url> parse_url(std::string_view text, const TlsContext::Shared& trust) {
  auto parsed = parse_web_url(text);
  if (!parsed) return std::unexpected(Error{"the URL " + parsed.error().message});
  Url url{{std::move(parsed->host), parsed->port, std::move(parsed->authority)},
          std::move(parsed->target)};
  if (parsed->tls) {
    url.origin.trust = trust ? trust : [] {
      static const auto system_roots = *TlsContext::create_client({});
      return system_roots;
    }();
  }
  return url;
}

std::string format_host_port(std::string_view host, std::uint16_t port) {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

}  // namespace holdpoint::http
