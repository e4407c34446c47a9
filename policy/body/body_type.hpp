#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "policy/base/error.hpp"
#include "policy/base/http_error.hpp"
#include "policy/base/message.hpp"

namespace holdpoint::policy {

// The format of a request body, from its Content-Type and Content-Encoding.
struct BodyType {
  enum class Format : std::uint8_t { other, json, form, multipart };

  // Rejects ambiguous headers: two content types, two boundaries, or a charset that does not extend
  // ASCII. Allocates only for a multipart boundary.
  [[nodiscard]] static std::expected<BodyType, HttpError> parse_headers(HeaderViews headers);

  // Whether the body must be buffered before it is forwarded, even if no rule reads it. Any other
  // multipart body streams through a MultipartGuard.
  bool must_buffer() const {
    return format == Format::json || format == Format::form ||
           (format == Format::multipart && compressed);
  }

  Format format = Format::other;
  bool untyped = false;  // no Content-Type, or an empty one: it streams through a FormGuard
  bool xml = false;
  bool compressed = false;
  bool legacy_charset = false;  // matches UTF-8 only for ASCII bytes
  std::string boundary;
};

// Returns "text/html" for "text/html; charset=utf-8", preserving letter case.
inline std::string_view get_media_type(std::string_view content_type) {
  return ascii::trim(ascii::split_once(content_type, ';').first);
}

bool is_json_type(std::string_view content_type);

}  // namespace holdpoint::policy
