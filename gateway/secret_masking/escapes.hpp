#pragma once

#include <cstdint>
#include <string_view>

// Matches text in which any character may be escaped: %2F, \/, \u002f, \x2f, &#47;, &#x2f;, &sol;,
// or + for a space. An escape may itself be escaped once, as in %252F, \\\/ and \u0026#47;.
namespace holdpoint::secret_masking {

// Upper bounds on the encoded size of one character, and of a line break with its indentation.
inline constexpr std::size_t max_escape_size = 64, max_line_break_size = 128;

constexpr bool is_escape_prefix(char c) { return c == '%' || c == '\\' || c == '&'; }

struct Escape {
  std::uint32_t bytes = 0;      // the decoded bytes, little-endian
  std::uint8_t byte_count = 0;  // 0 if the text does not begin with an escape
  std::uint8_t size = 0;        // in the text
  bool is_truncated = false;    // more text could change the result

  char get_byte(unsigned index) const { return static_cast<char>(bytes >> (8 * index)); }
  // Whether it decodes to the first character of another escape.
  bool may_be_nested() const { return byte_count == 1 && is_escape_prefix(get_byte(0)); }
};

Escape parse_escape(std::string_view text);
// Decodes two levels of escaping.
Escape parse_nested_escape(std::string_view text);

struct PrefixMatch {
  std::size_t size = 0;       // of the matching prefix of the text; 0 if there is no match
  bool is_truncated = false;  // the text ended inside a possible match
};

// Matches one line break, escaped or not, and the indentation after it.
PrefixMatch match_line_break(std::string_view text);

// Matches `pattern` from its index `offset` at the start of `text`. One line break may separate any
// two characters. Subtracts its work from `step_budget`, and stops if that becomes negative.
PrefixMatch match_pattern(std::string_view text, std::string_view pattern, std::size_t offset,
                          std::int64_t& step_budget);

}  // namespace holdpoint::secret_masking
