#pragma once

#include <optional>
#include <string_view>

#include "policy/base/message.hpp"

namespace holdpoint::policy {

// Parses the parameters after the first `;` of a Content-Type or Content-Disposition value, and
// decodes RFC 2231 (`name*`, `name*0`) and RFC 2047 (`=?utf-8?B?...?=`) to UTF-8. Returns nullopt
// if one is malformed or repeated, or has a charset other than UTF-8, ASCII or ISO-8859-1.
// `name` may accompany `name*` only with the same decoded value.
std::optional<Headers> parse_mime_parameters(std::string_view header_value);

}  // namespace holdpoint::policy
