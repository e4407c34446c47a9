#include "gateway/protocols/links.hpp"

#include <algorithm>

#include "policy/base/ascii.hpp"
#include "policy/model/auth.hpp"
#include "policy/model/path.hpp"

namespace holdpoint::protocols {
namespace {

// Split by hand, because a URL parser refuses the brackets that real links have in their queries.
struct SplitUrl {
  std::string_view scheme, authority, rest;

  explicit SplitUrl(std::string_view url) : rest(url) {
    for (const std::string_view known : {"http:", "https:"}) {
      if (ascii::istarts_with(url, known)) scheme = known;
    }
    rest.remove_prefix(scheme.size());
    if (!rest.starts_with("//")) return;
    authority = rest.substr(2, std::min(rest.find_first_of("/?#", 2), rest.size()) - 2);
    rest.remove_prefix(2 + authority.size());
    const std::string_view default_port = scheme == "http:" ? ":80" : ":443";
    if (authority.ends_with(default_port)) authority.remove_suffix(default_port.size());
  }
};

std::optional<std::string> rewrite_link_list(std::string_view value, const UrlMapping& mapping) {
  std::string out;
  bool changed = false, quoted = false;
  for (std::size_t i = 0; i < value.size(); ++i) {
    out.push_back(value[i]);
    if (quoted && value[i] == '\\' && i + 1 < value.size()) {
      out.push_back(value[++i]);
    } else if (value[i] == '"') {
      quoted = !quoted;
    } else if (!quoted && value[i] == '<') {
      const std::string_view url = ascii::split_once(value.substr(i + 1), '>').first;
      const auto rewritten = rewrite_url(url, mapping);
      changed = changed || rewritten;
      out.append(rewritten ? *rewritten : url);
      i += url.size();
    }
  }
  return changed ? std::optional(std::move(out)) : std::nullopt;
}

// Links are rewritten after masking, which can cover a secret in the base URL's path.
bool is_equal_or_masked(char actual, char expected) { return actual == expected || actual == '*'; }

}  // namespace

// The scheme may differ: an upstream behind its own load balancer often writes http for https.
std::optional<std::size_t> match_base_url(std::string_view url, std::string_view base_url) {
  const SplitUrl parsed(url), base(base_url);
  const bool same_host = parsed.authority.empty()
                             ? url.starts_with('/')
                             : ascii::iequals(parsed.authority, base.authority);
  if (!same_host) return std::nullopt;
  std::string_view prefix = policy::strip_trailing_slash(base.rest), tail = parsed.rest;
  // Under `auth: path`, the URL has the masked token where the base URL has the placeholder.
  if (const auto offset = prefix.find(policy::path_token_placeholder);
      offset != std::string_view::npos) {
    if (!std::ranges::starts_with(tail, prefix.substr(0, offset), is_equal_or_masked))
      return std::nullopt;
    const std::size_t token_end = std::min(tail.find_first_not_of('*', offset), tail.size());
    if (token_end == offset) return std::nullopt;
    tail.remove_prefix(token_end);
    prefix.remove_prefix(offset + policy::path_token_placeholder.size());
  }
  if (!std::ranges::starts_with(tail, prefix, is_equal_or_masked)) return std::nullopt;
  tail.remove_prefix(prefix.size());
  if (!tail.empty() && tail.find_first_of("/?#") != 0) return std::nullopt;
  return url.size() - tail.size();
}

std::optional<std::string> rewrite_url(std::string_view url, const UrlMapping& mapping) {
  return match_base_url(url, mapping.base_url).transform([&](std::size_t prefix_size) {
    return std::string(policy::strip_trailing_slash(mapping.gateway_url)) +=
           url.substr(prefix_size);
  });
}

bool is_link_header(std::string_view name, std::string_view value) {
  const bool is_absolute = ascii::istarts_with(value, "http");
  if (!is_absolute && !value.starts_with('/')) return ascii::iequals(name, "link");
  const auto has_part = [&](std::string_view part) {
    return !std::ranges::search(name, part, {}, [](char c) { return ascii::to_lower(c); }).empty();
  };
  // An object's user metadata, such as x-amz-meta-source, is data.
  if (has_part("-meta-") || has_part("access-control-")) return false;
  return is_absolute || has_part("location") || has_part("-url");
}

std::optional<std::string> rewrite_links(std::string_view header_name, std::string_view value,
                                         const UrlMapping& mapping) {
  return ascii::iequals(header_name, "link") ? rewrite_link_list(value, mapping)
                                             : rewrite_url(value, mapping);
}

}  // namespace holdpoint::protocols
