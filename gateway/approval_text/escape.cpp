#include "gateway/approval_text/escape.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <cstdint>

#include "policy/base/printable.hpp"
#include "policy/base/unicode.hpp"

namespace holdpoint::approval_text {
namespace {

// Returns the Greek or Cyrillic letter at `position` if it is next to a Latin letter; otherwise 0.
char32_t find_confusable_letter(std::string_view text, std::size_t position) {
  const auto is_latin = [&](std::size_t i) {
    return i < text.size() && (text[i] | 0x20) >= 'a' && (text[i] | 0x20) <= 'z';
  };
  if (static_cast<unsigned char>(text[position]) < 0xC0 ||
      !(is_latin(position - 1) || is_latin(position + 2))) {
    return 0;
  }
  const char32_t letter = policy::decode_code_points(text.substr(position, 2)).front();
  return letter >= 0x370 && letter <= 0x52F ? letter : 0;
}

// A right-to-left phrase reorders a following "10 000" to "000 10". The delimiter is a visible
// left-to-right letter, because some terminals ignore Unicode's directional isolates.
std::string delimit_right_to_left_text(std::string text) {
  static const std::string word =
      R"([\x{590}-\x{8FF}\x{FB1D}-\x{FDFF}\x{FE70}-\x{FEFC}\x{10800}-\x{10FFF}\x{1E800}-\x{1EFFF}]+)";
  static const RE2 phrase(word + "(?:[ ,.:;!?-]{1,3}" + word + ")*");
  if (!policy::is_ascii(text)) RE2::GlobalReplace(&text, phrase, "ǂ\\0ǂ");
  return text;
}

std::string escape_text(std::string_view text, std::string_view special_characters) {
  std::string out;
  for (std::size_t position = 0; position < text.size(); ++position) {
    if (const std::uint32_t letter = find_confusable_letter(text, position)) {
      out += fmt::format("\\u{{{:04X}}}", letter);
      ++position;
      continue;
    }
    if (special_characters.find(text[position]) != std::string_view::npos) out += '\\';
    out += text[position];
  }
  return delimit_right_to_left_text(escape_unprintable(out));
}

}  // namespace

std::string escape_invisible_characters(std::string_view text) { return escape_text(text, "\\"); }

std::string quote_and_escape(std::string_view text) {
  return '"' + escape_text(text, "\\\"") + '"';
}

}  // namespace holdpoint::approval_text
