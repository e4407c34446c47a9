#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace holdpoint {

std::string to_hex(std::string_view bytes);  // lower case
std::optional<std::string> from_hex(std::string_view text);

std::string to_base64(std::string_view bytes);     // padded
std::string to_base64url(std::string_view bytes);  // unpadded
// Either alphabet, with or without padding.
std::optional<std::string> from_base64(std::string_view text);

// Escapes all but RFC 3986's unreserved characters.
std::string percent_encode(std::string_view bytes);
// A malformed escape is copied unchanged.
std::string percent_decode(std::string_view text);
// Like percent_decode, and also decodes `+` as a space.
std::string form_decode(std::string_view text);

bool is_utf8(std::string_view bytes);

}  // namespace holdpoint
