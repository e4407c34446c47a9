#include "gateway/secret_masking/escapes.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <boost/endian/conversion.hpp>
#include <boost/url/grammar/hexdig_chars.hpp>
#include <utility>

#include "policy/base/ascii.hpp"

namespace holdpoint::secret_masking {
namespace {

// Every named character reference of HTML that decodes to ASCII.
// clang-format off
constexpr std::pair<std::string_view, std::string_view> named_references[] = {
    {"amp", "&"}, {"lt", "<"}, {"gt", ">"}, {"quot", "\""}, {"apos", "'"}, {"AMP", "&"},
    {"LT", "<"}, {"GT", ">"}, {"QUOT", "\""}, {"Tab", "\t"}, {"NewLine", "\n"}, {"excl", "!"},
    {"num", "#"}, {"dollar", "$"}, {"percnt", "%"}, {"lpar", "("}, {"rpar", ")"}, {"ast", "*"},
    {"midast", "*"}, {"plus", "+"}, {"comma", ","}, {"period", "."}, {"sol", "/"}, {"colon", ":"},
    {"semi", ";"}, {"equals", "="}, {"quest", "?"}, {"commat", "@"}, {"lsqb", "["}, {"lbrack", "["},
    {"bsol", "\\"}, {"rsqb", "]"}, {"rbrack", "]"}, {"Hat", "^"}, {"lowbar", "_"},
    {"UnderBar", "_"}, {"grave", "`"}, {"DiacriticalGrave", "`"}, {"lcub", "{"}, {"lbrace", "{"},
    {"verbar", "|"}, {"vert", "|"}, {"VerticalLine", "|"}, {"rcub", "}"}, {"rbrace", "}"},
    {"fjlig", "fj"}};
// clang-format on
constexpr std::size_t max_reference_name_size = 16, max_reference_digits = 10;

// Parses the escape at the start of a text. With `IsNested`, its own characters may be escaped.
template <bool IsNested>
class EscapeParser {
 public:
  explicit EscapeParser(std::string_view text) : text_(text) {}

  Escape parse_escape() {
    const char prefix = read_character();
    if (prefix == '%') return parse_hex_digits(2);
    if (prefix == '\\') return parse_backslash_escape();
    if (prefix == '&') return parse_reference();
    return prefix == '+' ? make_escape(' ', 1) : make_mismatch();
  }

 private:
  // Returns NUL at the end of the text.
  char read_character() {
    if (position_ == text_.size()) {
      is_truncated_ = true;
      return '\0';
    }
    if constexpr (IsNested) {
      const Escape outer = secret_masking::parse_escape(text_.substr(position_));
      is_truncated_ |= outer.is_truncated;
      if (outer.byte_count == 1) {
        position_ += outer.size;
        return outer.get_byte(0);
      }
    }
    return text_[position_++];
  }

  Escape make_mismatch() const { return {.is_truncated = is_truncated_}; }
  Escape make_escape(std::uint32_t bytes, std::size_t byte_count) const {
    return {bytes, static_cast<std::uint8_t>(byte_count), static_cast<std::uint8_t>(position_),
            is_truncated_};
  }
  Escape encode_code_point(std::int64_t code_point) const {
    if (code_point < 0x80) return make_escape(static_cast<std::uint32_t>(code_point), 1);
    if (code_point > 0x10FFFF) return make_mismatch();
    utf8proc_uint8_t bytes[4]{};
    const auto count = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code_point), bytes);
    return make_escape(boost::endian::load_little_u32(bytes), static_cast<std::size_t>(count));
  }

  // Two digits are a byte, and four are a code point.
  Escape parse_hex_digits(int digit_count) {
    int value = 0;
    for (int index = 0; index < digit_count; ++index) {
      const auto digit = boost::urls::grammar::hexdig_value(read_character());
      if (digit < 0) return make_mismatch();
      value = value * 16 + digit;
    }
    return digit_count == 2 ? make_escape(static_cast<std::uint32_t>(value), 1)
                            : encode_code_point(value);
  }

  Escape parse_backslash_escape() {
    constexpr std::string_view escaped = "/\"'\\nrt", decoded = "/\"'\\\n\r\t";
    const char letter = read_character();
    if (letter == 'u' || letter == 'x') return parse_hex_digits(letter == 'u' ? 4 : 2);
    const auto found = std::ranges::find(escaped, letter);
    return found == escaped.end() ? make_mismatch()
                                  : encode_code_point(decoded[found - escaped.begin()]);
  }

  Escape parse_reference() {
    char character = read_character();
    if (character == '#') return parse_numeric_reference();
    char name[max_reference_name_size];
    std::size_t size = 0;
    for (; size < sizeof name && ascii::is_alnum(character); character = read_character()) {
      name[size++] = character;
    }
    if (character != ';') return make_mismatch();
    for (const auto& [reference, decoded] : named_references) {
      if (reference != std::string_view(name, size)) continue;
      const int second_byte = decoded.size() > 1 ? decoded[1] : 0;
      return make_escape(static_cast<std::uint32_t>(decoded[0] | second_byte << 8), decoded.size());
    }
    return make_mismatch();
  }

  // As in HTML parsers, leading zeros are allowed and the semicolon is optional.
  Escape parse_numeric_reference() {
    char character = read_character();
    const int base = ascii::to_lower(character) == 'x' ? 16 : 10;
    if (base == 16) character = read_character();
    std::int64_t value = 0;
    std::size_t digits_end = 0;
    for (std::size_t count = 0; count < max_reference_digits; ++count) {
      const auto digit = boost::urls::grammar::hexdig_value(character);
      if (digit < 0 || digit >= base) break;
      value = value * base + digit;
      digits_end = position_;
      character = read_character();
    }
    if (digits_end == 0) return make_mismatch();
    if (character != ';') position_ = digits_end;
    return encode_code_point(value);
  }

  std::string_view text_;
  std::size_t position_ = 0;
  bool is_truncated_ = false;
};

// The first character of `text`, which is not empty, fully decoded. `+` stays, as base64 has it.
Escape decode_first_character(std::string_view text) {
  const Escape literal{static_cast<unsigned char>(text.front()), 1, 1};
  if (!is_escape_prefix(text.front())) return literal;
  const Escape escape = parse_escape(text);
  return escape.may_be_nested() ? parse_nested_escape(text) : escape;
}

bool is_pattern_prefix(const Escape& escape, std::string_view pattern) {
  bool matches = escape.byte_count > 0 && escape.byte_count <= pattern.size();
  for (unsigned index = 0; matches && index < escape.byte_count; ++index) {
    matches = pattern[index] == escape.get_byte(index);
  }
  return matches;
}

}  // namespace

Escape parse_escape(std::string_view text) { return EscapeParser<false>(text).parse_escape(); }

Escape parse_nested_escape(std::string_view text) {
  return EscapeParser<true>(text).parse_escape();
}

PrefixMatch match_line_break(std::string_view text) {
  bool has_line_feed = false;
  for (std::size_t size = 0; size <= max_line_break_size;) {
    if (size == text.size()) return {.is_truncated = true};
    const Escape next = decode_first_character(text.substr(size));
    const char byte = next.byte_count == 1 ? next.get_byte(0) : '\0';
    const bool is_part =
        has_line_feed ? byte == ' ' || byte == '\t' : byte == '\n' || (byte == '\r' && size == 0);
    if (!is_part) return {has_line_feed ? size : 0, next.is_truncated};
    has_line_feed |= byte == '\n';
    size += next.size;
  }
  return {};
}

// A depth-first search, because a % \ or & in the text may be literal or may begin an escape.
PrefixMatch match_pattern(std::string_view text, std::string_view pattern, std::size_t offset,
                          std::int64_t& step_budget) {
  struct State {
    std::size_t position, index;
    bool follows_line_break = false;
  };
  boost::container::small_vector<State, 8> stack{State{0, offset}};
  PrefixMatch match;
  while (!stack.empty() && --step_budget >= 0) {
    auto [position, index, follows_line_break] = stack.back();
    stack.pop_back();
    // Advances without the stack while there is only one way to continue.
    Escape escape;
    while (index < pattern.size() && position < text.size()) {
      const char byte = text[position];
      if (byte == pattern[index] && !is_escape_prefix(byte)) {
        ++position;
        ++index;
      } else {
        escape = parse_escape(text.substr(position));
        if (escape.is_truncated || escape.may_be_nested() || byte == pattern[index] ||
            !is_pattern_prefix(escape, pattern.substr(index))) {
          break;
        }
        position += escape.size;
        index += escape.byte_count;
      }
      follows_line_break = false;
      --step_budget;
    }
    if (index == pattern.size()) return {position, match.is_truncated};
    const std::string_view rest = text.substr(position);
    if (rest.empty()) {
      match.is_truncated = true;
      continue;
    }
    const char decoded = escape.byte_count > 0 ? escape.get_byte(0) : rest.front();
    const bool may_break_line = decoded == '\n' || decoded == '\r' || escape.may_be_nested();
    if (may_break_line && index > 0 && !follows_line_break) {
      const PrefixMatch line_break = match_line_break(rest);
      match.is_truncated |= line_break.is_truncated;
      if (line_break.size > 0) stack.push_back({position + line_break.size, index, true});
    }
    if (rest.front() == pattern[index]) stack.push_back({position + 1, index + 1});
    for (const Escape& candidate :
         {escape, escape.may_be_nested() ? parse_nested_escape(rest) : Escape{}}) {
      match.is_truncated |= candidate.is_truncated;
      if (!is_pattern_prefix(candidate, pattern.substr(index))) continue;
      stack.push_back({position + candidate.size, index + candidate.byte_count});
      step_budget -= candidate.size;
    }
  }
  return match;
}

}  // namespace holdpoint::secret_masking
