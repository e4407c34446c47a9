#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace holdpoint::protocols {

// The two URLs of one API. A trailing slash on either is ignored.
struct UrlMapping {
  std::string_view base_url;     // https://api.github.com/v3
  std::string_view gateway_url;  // as the caller reaches it: http://127.0.0.1:8480/github
};

// If `url` is absolute or root-relative and lies under `base_url`, returns the size of its prefix
// that corresponds to `base_url`.
std::optional<std::size_t> match_base_url(std::string_view url, std::string_view base_url);

// Returns the gateway's URL for a URL under the base URL, and nullopt for any other.
std::optional<std::string> rewrite_url(std::string_view url, const UrlMapping& mapping);

// Whether a response header holds a URL that a client may follow. Does not allocate.
bool is_link_header(std::string_view name, std::string_view value);

// Returns the new value of such a header, or nullopt if it is unchanged.
std::optional<std::string> rewrite_links(std::string_view header_name, std::string_view value,
                                         const UrlMapping& mapping);

}  // namespace holdpoint::protocols
