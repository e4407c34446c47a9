#include "policy/body/body_type.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "policy/body/decompressor.hpp"
#include "policy/body/mime_parameters.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::size_t max_boundary_size = 200;

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](auto name) { return ascii::iequals(text, name); });
}

// As in "text/xml" and "application/soap+xml".
bool has_syntax(std::string_view type, std::string_view syntax) {
  const std::size_t separator = type.find_last_of("/+");
  return separator != std::string_view::npos && ascii::iequals(type.substr(separator + 1), syntax);
}

// Some servers use the first media type of a list, and others the last.
bool lists_several_types(std::string_view content_type) {
  bool quoted = false;
  return std::ranges::any_of(content_type, [&](char c) {
    quoted = quoted != (c == '"');
    return c == ',' && !quoted;
  });
}

// Matches by prefix, as lenient servers do.
BodyType::Format detect_format(std::string_view content_type) {
  if (is_json_type(content_type)) return BodyType::Format::json;
  if (ascii::istarts_with(content_type, "application/x-www-form-urlencoded")) {
    return BodyType::Format::form;
  }
  return ascii::istarts_with(content_type, "multipart/") ? BodyType::Format::multipart
                                                         : BodyType::Format::other;
}

std::optional<HttpError> parse_charsets(std::string_view content_type, BodyType& type) {
  std::optional<HttpError> error;
  ascii::for_each_item(
      ascii::split_once(content_type, ';').second, ';', [&](std::string_view parameter) {
        auto [name, charset] = ascii::split_once(parameter, '=');
        if (!ascii::istarts_with(name, "charset")) return;
        charset = ascii::trim(charset);
        if (charset.size() >= 2 && charset.front() == '"')
          charset = charset.substr(1, charset.size() - 2);
        if (is_one_of(charset, {"utf-8", "utf8"})) return;
        type.legacy_charset = true;
        if (is_one_of(charset, {"us-ascii", "ascii", "iso-8859-1", "latin1", "windows-1252"}))
          return;
        error = HttpError::make_unreadable_encoding(
            fmt::format("The body's charset, \"{:.40}\", cannot be read. Send UTF-8.", charset));
      });
  return error;
}

std::optional<std::string> parse_boundary(std::string_view content_type) {
  // A substring search for "boundary=" must give the same result as a MIME parser.
  const std::string lowered = ascii::to_lower(content_type);
  const std::size_t position = lowered.find("boundary=");
  if (position == std::string::npos || position != lowered.rfind("boundary=")) return std::nullopt;
  const auto parameters = parse_mime_parameters(content_type);
  const auto boundary = parameters ? find_header(*parameters, "boundary") : std::nullopt;
  if (!boundary || boundary->empty() || boundary->size() > max_boundary_size) return std::nullopt;
  std::string_view raw_value = content_type.substr(position + std::string_view("boundary=").size());
  if (raw_value.starts_with('"')) raw_value.remove_prefix(1);
  if (!raw_value.starts_with(*boundary)) return std::nullopt;
  return std::string(*boundary);
}

}  // namespace

bool is_json_type(std::string_view content_type) {
  const std::string_view type = get_media_type(content_type);
  return has_syntax(type, "json") || ascii::istarts_with(type, "application/x-amz-json") ||
         is_one_of(type, {"application/json-rpc", "application/jsonrequest", "text/x-json"});
}

std::expected<BodyType, HttpError> BodyType::parse_headers(HeaderViews headers) {
  std::optional<std::string_view> content_type;
  for (const auto& header : headers) {
    // CGI servers read an underscore as a hyphen.
    const bool has_underscore = is_one_of(header.name, {"content_type", "content_encoding"});
    if (!has_underscore && !ascii::iequals(header.name, "content-type")) continue;
    if (has_underscore || (content_type && content_type != header.value) ||
        lists_several_types(header.value)) {
      return std::unexpected(
          HttpError::make_malformed("The call's content headers conflict. Send one Content-Type."));
    }
    content_type = header.value;
  }
  const std::string_view media = get_media_type(content_type.value_or(""));
  BodyType type{.format = detect_format(content_type.value_or("")),
                .untyped = media.empty(),
                .xml = has_syntax(media, "xml"),
                .compressed = parse_content_coding(headers) != ContentCoding::identity};
  if (type.format == Format::other) return type;
  if (auto error = parse_charsets(*content_type, type)) return std::unexpected(*error);
  if (type.format != Format::multipart) return type;
  auto boundary = parse_boundary(*content_type);
  if (!boundary) {
    return std::unexpected(HttpError::make_malformed(fmt::format(
        "A multipart Content-Type needs one boundary, of at most {} bytes.", max_boundary_size)));
  }
  type.boundary = std::move(*boundary);
  return type;
}

}  // namespace holdpoint::policy
