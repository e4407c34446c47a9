#include "policy/base/web_url.hpp"

#include <algorithm>
#include <boost/url/parse.hpp>
#include <boost/url/url_view.hpp>

#include "policy/base/ascii.hpp"

namespace holdpoint {
namespace {

Error make_invalid_url_error() {
  return {"must be an absolute http or https URL, such as https://api.example.com/v1"};
}

Expected<WebUrl> parse_authority(std::string_view authority, bool tls) {
  // Boost.URL 1.81 ends a host where an IPv4 address would, so it reads 10.0.0.1.nip.io as
  // 10.0.0.1. With a letter in front, it reads every host but an IPv6 address as a name.
  const std::string guard = authority.starts_with('[') ? "" : "x";
  const std::string guarded = "http://" + guard + ascii::to_lower(authority);
  const auto parsed = boost::urls::parse_uri(guarded);
  if (!parsed || !parsed->encoded_path().empty() ||
      parsed->host_type() == boost::urls::host_type::ipvfuture) {
    return std::unexpected(make_invalid_url_error());
  }
  const std::uint16_t default_port = tls ? 443 : 80;
  WebUrl url{
      .tls = tls,
      .host = std::string(std::string_view(parsed->encoded_host_address()).substr(guard.size())),
      // Boost.URL 1.81 wraps some numbers above 65535 to a valid port.
      .port = parsed->port().empty()
                  ? default_port
                  : ascii::parse_integer<std::uint16_t>(parsed->port()).value_or(0),
      .authority = std::string(std::string_view(parsed->encoded_host()).substr(guard.size()))};
  if (url.host.empty() || url.host.find('%') != std::string::npos)
    return std::unexpected(make_invalid_url_error());
  if (url.port == 0) return std::unexpected(Error{"must have a port from 1 to 65535"});
  if (url.port != default_port) url.authority += ":" + std::to_string(url.port);
  return url;
}

}  // namespace

Expected<WebUrl> parse_web_url(std::string_view text) {
  const bool tls = ascii::istarts_with(text, "https://");
  if (!tls && !ascii::istarts_with(text, "http://"))
    return std::unexpected(make_invalid_url_error());
  text.remove_prefix(text.find("//") + 2);
  // Real targets such as /a?x[y]=1 violate RFC 3986, so Boost.URL parses only the authority.
  const std::string_view authority = text.substr(0, text.find_first_of("/?#"));
  const std::string_view target = text.substr(authority.size());
  if (authority.find('@') != std::string_view::npos || target.find('#') != std::string_view::npos) {
    return std::unexpected(Error{"may not hold a user, a password or a fragment"});
  }
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte <= ' ' || byte >= 0x7F; })) {
    return std::unexpected(Error{"may hold only visible ASCII; percent-encode the rest"});
  }
  auto url = parse_authority(authority, tls);
  if (url) url->target = target;
  return url;
}

Expected<WebUrl> parse_url_prefix(std::string_view text) {
  auto url = parse_web_url(text);
  if (!url) return url;
  std::string& path = url->target;
  if (path.find('?') != std::string::npos) return std::unexpected(Error{"may not hold a query"});
  if (const std::string path_only_url = "http://host" + path;
      !boost::urls::parse_uri(path_only_url)) {
    return std::unexpected(Error{"has a character in its path that must be percent-encoded"});
  }
  path.erase(path.find_last_not_of('/') + 1);
  return url;
}

}  // namespace holdpoint
