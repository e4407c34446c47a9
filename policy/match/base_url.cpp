#include "policy/match/base_url.hpp"

#include <fmt/core.h>

#include <boost/url/ipv4_address.hpp>
#include <boost/url/ipv6_address.hpp>

#include "policy/base/ascii.hpp"
#include "policy/base/web_url.hpp"

namespace holdpoint::policy {

bool is_private_host(std::string_view host) {
  if (host.find(':') != std::string_view::npos) {
    const auto address = boost::urls::parse_ipv6_address(host);
    return address && address->is_loopback();
  }
  if (const auto address = boost::urls::parse_ipv4_address(host)) {
    return address->to_bytes()[0] == 127;
  }
  // The resolver reads 134744072 and 0x8080808 as addresses, not as labels.
  if (host.starts_with("0x") || host.find_first_not_of("0123456789") == std::string_view::npos) {
    return false;
  }
  return host.find('.') == std::string_view::npos || host.ends_with(".svc") ||
         host.ends_with(".svc.cluster.local");
}

Expected<BaseUrl> parse_base_url(const Api& api, std::string_view value) {
  const auto make_error = [&](std::string_view reason) {
    return Error{api.base_url_env.empty() ? fmt::format("base_url of {} {}", api.name, reason)
                                          : fmt::format("{} (the base URL of {}) {}",
                                                        api.base_url_env, api.name, reason)};
  };
  // Braces are not valid in a URL, so the placeholder is parsed in percent-encoded form.
  constexpr std::string_view encoded_placeholder = "%7Btoken%7D";
  const bool has_path_token = api.auth.mode == Auth::Mode::path;
  std::string text(ascii::trim(value));
  if (const auto offset = text.find(path_token_placeholder);
      has_path_token && offset != std::string::npos) {
    text.replace(offset, path_token_placeholder.size(), encoded_placeholder);
  }
  auto url = parse_url_prefix(text);
  if (url && has_path_token) {
    const auto offset = url->target.find(encoded_placeholder);
    if (offset == std::string::npos) {
      return std::unexpected(make_error("must have {token} in its path, because of auth: path"));
    }
    url->target.replace(offset, encoded_placeholder.size(), path_token_placeholder);
  }
  if (!url) return std::unexpected(make_error(url.error().message));
  if (!url->tls && api.auth.has_secret() && !api.allow_http && !is_private_host(url->host)) {
    return std::unexpected(
        make_error("would carry a credential in plain HTTP; use https, or set allow_http: true"));
  }
  return BaseUrl{url->tls, url->host, url->port, url->authority, url->target, url->to_string()};
}

}  // namespace holdpoint::policy
