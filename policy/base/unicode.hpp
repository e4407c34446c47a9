#pragma once

#include <string>
#include <string_view>

// Unicode functions for the policy format. Invalid UTF-8 is decoded as U+FFFD.
namespace holdpoint::policy {

constexpr bool is_whitespace(char32_t c) {
  return (c >= 0x09 && c <= 0x0D) || (c >= 0x1C && c <= 0x20) || c == 0x85 || c == 0xA0 ||
         c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 || c == 0x202F ||
         c == 0x205F || c == 0x3000;
}
constexpr bool is_control(char32_t c) { return c < 0x20 || c == 0x7F; }

void append_code_point(std::string& out, char32_t c);
std::u32string decode_code_points(std::string_view text);
std::string replace_invalid_utf8(std::string_view text);
bool is_ascii(std::string_view text);
bool has_whitespace(std::string_view text);
// Truncates `text` to `max_characters` code points, and appends an ellipsis if it was longer.
std::string truncate_text(std::string_view text, std::size_t max_characters);

// Unicode case folding: two strings are equal without case if their foldings are equal.
std::string fold_case(std::string_view text);
// Allocates nothing for ASCII.
bool equals_caseless(std::string_view a, std::string_view b);

// NFKC case folding, which also drops invisible characters.
std::string fold_nfkc(std::string_view text);
// NFKD case folding of each code point separately, so that none is composed, reordered or removed.
std::string fold_per_character(std::string_view text);

}  // namespace holdpoint::policy
