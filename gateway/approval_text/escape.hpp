#pragma once

#include <string>
#include <string_view>

namespace holdpoint::approval_text {

// Formats `text` as one line. Backslashes, control, invisible, whitespace and directional
// characters are escaped, as in \n or \u{202E}, and so is a Greek or Cyrillic letter in a Latin
// word. A right-to-left phrase is enclosed in ǂ.
std::string escape_invisible_characters(std::string_view text);

// Like escape_invisible_characters, in double quotes, with inner quotes escaped.
std::string quote_and_escape(std::string_view text);

}  // namespace holdpoint::approval_text
