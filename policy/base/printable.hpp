#pragma once

#include <span>
#include <string>
#include <string_view>

namespace holdpoint {

// Makes untrusted text safe for a terminal by escaping control and invisible characters.
std::string escape_unprintable(std::string_view text);
// Like escape_unprintable, in double quotes and truncated to 80 characters.
std::string quote_text(std::string_view text);

// `; did you mean "x"?` for the candidate closest to `input`, or "" if none is close.
std::string format_suggestion(std::string_view input, std::span<const std::string_view> candidates);

}  // namespace holdpoint
