#include "policy/body/multipart_guard.hpp"

#include <algorithm>

#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/search.hpp"
#include "policy/body/form.hpp"
#include "policy/body/mime_parameters.hpp"
#include "policy/body/multipart.hpp"

namespace holdpoint::policy {
namespace {

// Servers differ on quoting, folding and duplicates, so any variant of name=_method matches.
bool has_literal_method_override(std::string_view headers) {
  std::string normalized = ascii::to_lower(percent_decode(headers));
  std::erase_if(normalized, [](char c) {
    return c == '"' || c == '\'' || c == '\\' || c == ' ' || c == '\t' || c == '[' || c == ']' ||
           c == '\0';
  });
  const auto is_word = [](char c) { return ascii::is_alnum(c) || c == '_'; };
  constexpr std::string_view name = "_method";
  for (auto position = normalized.find(name); position != std::string::npos;
       position = normalized.find(name, position + 1)) {
    const std::string_view before = ascii::trim(std::string_view(normalized).substr(0, position));
    const bool is_name = before.ends_with("name=") && !before.ends_with("filename=");
    if (is_name && !is_word(normalized[position + name.size()])) return true;
  }
  return false;
}

bool has_method_override_name(std::string_view headers) {
  if (has_literal_method_override(headers)) return true;
  // Only RFC 2231 and RFC 2047 provide other encodings of the name.
  if (headers.find('*') == std::string_view::npos && headers.find("=?") == std::string_view::npos) {
    return false;
  }
  const std::string lowered = ascii::to_lower(headers);
  constexpr std::string_view disposition = "content-disposition";
  const std::size_t position = lowered.find(disposition);
  if (position == std::string::npos) return false;
  if (position != lowered.rfind(disposition)) return true;
  std::size_t end = lowered.find('\n', position);
  while (lowered[end + 1] == ' ' || lowered[end + 1] == '\t') end = lowered.find('\n', end + 1);
  const auto parameters =
      parse_mime_parameters(ascii::trim(headers.substr(position, end - position)));
  return !parameters || is_method_override(find_header(*parameters, "name").value_or(""));
}

}  // namespace

// Returns the input after the next delimiter and sets `in_headers_`. Empty if there is none.
std::string_view MultipartGuard::skip_content(std::string_view chunk) {
  const std::size_t buffered_size = buffer_.size(), overlap_size = delimiter_.size() - 1;
  buffer_.append(chunk.substr(0, overlap_size));
  std::size_t end = 0;
  if (const auto position = buffer_.find(delimiter_); position != std::string::npos) {
    end = position + delimiter_.size() - buffered_size;
  } else if (const auto inside = find_bytes(chunk, delimiter_); inside != std::string_view::npos) {
    end = inside + delimiter_.size();
  } else {
    if (chunk.size() > overlap_size) buffer_ = chunk.substr(chunk.size() - overlap_size);
    buffer_.erase(0, buffer_.size() - std::min(buffer_.size(), overlap_size));
    return {};
  }
  buffer_.clear();
  in_headers_ = true;
  return chunk.substr(end);
}

bool MultipartGuard::check_chunk(std::string_view chunk) {
  while (!is_rejected_ && !chunk.empty()) {
    if (!in_headers_) {
      chunk = skip_content(chunk);
      continue;
    }
    const std::size_t line = std::min(chunk.find('\n'), chunk.size() - 1) + 1;
    is_rejected_ = buffer_.size() + line > max_part_header_bytes;
    if (is_rejected_) break;
    buffer_.append(chunk.substr(0, line));
    chunk.remove_prefix(line);
    if (!buffer_.ends_with("\n\n") && !buffer_.ends_with("\n\r\n")) continue;
    // Servers disagree on where headers end if only some of their lines end in CRLF.
    const bool mixed = buffer_.find('\r') != std::string::npos && !buffer_.ends_with("\r\n\r\n");
    is_rejected_ = (mixed && ascii::trim(buffer_) != "--") || has_method_override_name(buffer_);
    in_headers_ = false;
    buffer_.clear();
  }
  return !is_rejected_;
}

}  // namespace holdpoint::policy
