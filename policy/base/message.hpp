#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "policy/base/ascii.hpp"

// HTTP messages as plain values, shared by every layer.
namespace holdpoint {

struct Header {
  std::string name, value;
  bool operator==(const Header&) const = default;
};
using Headers = std::vector<Header>;

// A non-owning header, so that forwarding a request copies no header.
struct HeaderView {
  std::string_view name, value;
};
using HeaderViews = std::span<const HeaderView>;

struct Request {
  std::string method;
  std::string target;  // the raw path and query, or an absolute URL where documented
  Headers headers;     // no framing headers: the HTTP layer writes its own
  std::string body;
  bool operator==(const Request&) const = default;
};

struct Response {
  int status = 200;
  std::string reason;  // empty for the standard phrase
  Headers headers;     // no framing headers: the HTTP layer writes its own
  std::string body;
  bool operator==(const Response&) const = default;
};

// Returns the value of the first header called `name`, compared case-insensitively.
template <class Range>
std::optional<std::string_view> find_header(const Range& headers, std::string_view name) {
  for (const auto& header : headers) {
    if (ascii::iequals(header.name, name)) return header.value;
  }
  return std::nullopt;
}

inline void remove_header(Headers& headers, std::string_view name) {
  std::erase_if(headers, [&](const Header& header) { return ascii::iequals(header.name, name); });
}

inline void set_header(Headers& headers, std::string_view name, std::string value) {
  remove_header(headers, name);
  headers.push_back({std::string(name), std::move(value)});
}

inline std::vector<HeaderView> view_headers(const Headers& headers) {
  std::vector<HeaderView> views;
  views.reserve(headers.size());
  for (const auto& header : headers) views.push_back({header.name, header.value});
  return views;
}

inline Headers copy_headers(HeaderViews views) {
  Headers headers;
  headers.reserve(views.size());
  for (const auto& view : views) {
    headers.push_back({std::string(view.name), std::string(view.value)});
  }
  return headers;
}

}  // namespace holdpoint
