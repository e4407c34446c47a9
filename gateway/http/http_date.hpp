#pragma once

#include <optional>
#include <string_view>

#include "policy/base/message.hpp"
#include "policy/base/time.hpp"

namespace holdpoint::http {

// The current time as a Date header's value. Valid until the next call on this thread.
std::string_view format_current_date();

// Parses any of the three formats of RFC 9110, section 5.6.7.
std::optional<Time> parse_http_date(std::string_view text);

// Returns the delay in Retry-After, which is seconds or a date, limited to a year. Zero if absent.
Duration parse_retry_after(const Headers& headers);

}  // namespace holdpoint::http
