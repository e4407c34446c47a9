#include "gateway/cli/csv.hpp"

#include <fmt/format.h>

#include <cstdint>
#include <string_view>

#include "policy/base/ascii.hpp"
#include "policy/base/unicode.hpp"

namespace holdpoint::cli {
namespace {

// Also true after leading whitespace, and for the full-width forms that some locales accept.
bool starts_like_formula(std::string_view text) {
  const auto folded = policy::fold_nfkc(text);
  const auto start = folded.find_first_not_of(" \"");
  return start != std::string::npos && std::string_view("=+-@").contains(folded[start]);
}

// A spreadsheet would drop the zeros of 007, round a long id, and read 1e5 or 3/4 as a value. Short
// integers are displayed unchanged.
bool is_altered_as_number(std::string_view text) {
  if (text.empty() || text[0] < '0' || text[0] > '9') return false;
  if (text.find_first_not_of("0123456789eE.,/:-% ") != std::string_view::npos) return false;
  return text[0] == '0' || !ascii::parse_integer<std::int32_t>(text);
}

std::string escape_csv_controls(std::string_view text) {
  std::string escaped;
  for (const char32_t c : policy::decode_code_points(text)) {
    const bool is_directional = (c >= 0x202A && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
    if (policy::is_control(c) || (c >= 0x80 && c <= 0x9F) || is_directional) {
      escaped += c == '\n' ? "\\n" : fmt::format("\\u{{{:X}}}", static_cast<std::uint32_t>(c));
    } else {
      policy::append_code_point(escaped, c);
    }
  }
  return escaped;
}

void append_csv_cell(std::string& line, std::string_view cell) {
  const std::string text = escape_csv_controls(cell);
  line += '"';
  if (starts_like_formula(text) || is_altered_as_number(text)) line += '\'';
  for (std::string_view rest = text; !rest.empty();) {
    const char c = rest.front();
    rest.remove_prefix(1);
    line.append(c == '"' ? 2 : 1, c);
    // Where the list separator is a semicolon, Excel starts a cell here despite the quotes.
    if (c == ';' && starts_like_formula(rest.substr(0, rest.find(';')))) line += '\'';
  }
  line += '"';
}

}  // namespace

void print_csv_header(const std::vector<std::string>& names) {
  fmt::print("\xEF\xBB\xBF{}\r\n", fmt::join(names, ","));
}

void print_csv_row(const std::vector<std::string>& cells) {
  std::string line;
  for (const auto& cell : cells) {
    if (!line.empty()) line += ',';
    append_csv_cell(line, cell);
  }
  fmt::print("{}\r\n", line);
}

}  // namespace holdpoint::cli
