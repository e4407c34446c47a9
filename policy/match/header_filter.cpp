#include "policy/match/header_filter.hpp"

#include <algorithm>
#include <array>

#include "policy/base/ascii.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::array<std::string_view, 18> removed_headers = {"host",
                                                              "forwarded",
                                                              "x-http-method-override",
                                                              "x-http-method",
                                                              "x-method-override",
                                                              "x-original-method",
                                                              "x-original-url",
                                                              "x-rewrite-url",
                                                              "connection",
                                                              "keep-alive",
                                                              "proxy-authenticate",
                                                              "proxy-authorization",
                                                              "proxy-connection",
                                                              "te",
                                                              "trailer",
                                                              "transfer-encoding",
                                                              "upgrade",
                                                              "content-length"};

constexpr char fold_header_character(char c) { return c == '_' ? '-' : ascii::to_lower(c); }

// For each name length, a bit mask of the first letters of removed headers, as a fast pre-filter.
constexpr auto removed_initials = [] {
  std::array<std::uint32_t, 32> initials{};
  for (const auto name : removed_headers) initials[name.size()] |= 1U << (name[0] & 31);
  return initials;
}();

bool header_starts_with(std::string_view name, std::string_view prefix) {
  return is_same_header(name.substr(0, prefix.size()), prefix);
}

}  // namespace

bool is_same_header(std::string_view a, std::string_view b) {
  return a.size() == b.size() &&
         std::ranges::equal(a, b, {}, fold_header_character, fold_header_character);
}

bool is_removed_header(std::string_view name) {
  if (name.empty()) return false;
  const bool may_be_listed = name.size() < removed_initials.size() &&
                             (removed_initials[name.size()] & 1U << (name[0] & 31)) != 0;
  return (may_be_listed &&
          std::ranges::any_of(removed_headers,
                              [&](auto candidate) { return is_same_header(name, candidate); })) ||
         header_starts_with(name, "x-forwarded-") || header_starts_with(name, "holdpoint-");
}

HeaderFilter::HeaderFilter(const Api& api, HeaderViews headers) : api_(api) {
  for (const HeaderView& header : headers) {
    if (is_same_header(header.name, "connection") && !ascii::iequals(header.value, "keep-alive")) {
      connection_headers_ = headers;
    }
  }
}

bool HeaderFilter::is_forwarded(std::string_view name) const {
  bool dropped = is_removed_header(name) || api_.auth.is_reserved_header(name) ||
                 is_same_header(name, api_.requester_header);
  for (const HeaderView& header : connection_headers_) {
    if (!is_same_header(header.name, "connection")) continue;
    ascii::for_each_item(header.value, ',',
                         [&](auto item) { dropped |= is_same_header(item, name); });
  }
  return !dropped;
}

}  // namespace holdpoint::policy
