#include "policy/base/printable.hpp"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "policy/base/ascii.hpp"
#include "policy/base/unicode.hpp"

namespace holdpoint {
namespace {

constexpr std::size_t max_quoted_characters = 80;

bool is_visible(char32_t c) {
  constexpr char32_t blank_braille = 0x2800;
  const auto* const property = utf8proc_get_property(static_cast<utf8proc_int32_t>(c));
  const auto category = property->category;
  const bool is_graphic = category != UTF8PROC_CATEGORY_CN && category != UTF8PROC_CATEGORY_CC &&
                          category != UTF8PROC_CATEGORY_CF && category != UTF8PROC_CATEGORY_CS;
  return is_graphic && !policy::is_whitespace(c) && c != blank_braille && property->ignorable == 0;
}

std::size_t compute_edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t substitution_cost =
          diagonal + (ascii::to_lower(letter) != ascii::to_lower(b[j - 1]));
      diagonal = std::exchange(row[j], std::min({substitution_cost, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string escape_unprintable(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }))
    return std::string(text);
  std::string out;
  for (const char32_t c : policy::decode_code_points(text)) {
    if (c == ' ' || is_visible(c)) {
      policy::append_code_point(out, c);
    } else if (c == '\n' || c == '\t') {
      out += c == '\n' ? "\\n" : "\\t";
    } else {
      out += fmt::format("\\u{{{:04X}}}", static_cast<std::uint32_t>(c));
    }
  }
  return out;
}

std::string quote_text(std::string_view text) {
  return '"' + escape_unprintable(policy::truncate_text(text, max_quoted_characters)) + '"';
}

std::string format_suggestion(std::string_view input,
                              std::span<const std::string_view> candidates) {
  if (input.size() > max_quoted_characters) return {};
  std::string_view best;
  std::size_t best_distance = std::max<std::size_t>(input.size() / 3, input.size() > 3 ? 2 : 1) + 1;
  for (const std::string_view candidate : candidates) {
    if (const auto distance = compute_edit_distance(input, candidate); distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best.empty() ? "" : "; did you mean " + quote_text(best) + "?";
}

}  // namespace holdpoint
