#include "gateway/cli/client/terminal.hpp"

#include <fmt/format.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <iostream>

#include "gateway/approval_text/approval_text.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/unicode.hpp"

namespace holdpoint::cli {

void print_card(std::FILE* to, policy::Value approval) {
  constexpr std::size_t screen_rows = 24;
  constexpr std::size_t screen_columns = 80;
  const auto text = approval_text::format_approval(approval, "  ");
  fmt::print(to, "{}\nApproval: {}\n", text.title,
             approval_text::get_escaped_member(approval, "approval_id"));
  fmt::print(to, "{}\n", fmt::join(text.metadata, "\n"));
  if (text.request.empty()) fmt::print(to, "\nThe call's content has been erased.\n");
  std::size_t rows = 2 + text.metadata.size();
  // Warnings come last, where a long body cannot push them off the screen.
  for (const auto* lines :
       {&text.request, &text.claims, &text.lookups, &text.decisions, &text.warnings}) {
    if (lines->empty()) continue;
    fmt::print(to, "\n{}\n", fmt::join(*lines, "\n"));
    rows += 1 + lines->size();
    for (const auto& line : *lines) rows += line.size() / screen_columns;
  }
  // Otherwise the visible part could be mistaken for the whole call.
  if (rows > screen_rows) {
    fmt::print(to, "\nThis call begins about {} lines above: {}\n", rows, text.title);
  }
  std::fflush(to);
}

void print_ascii_json(std::string_view json) {
  std::string out;
  for (const std::uint32_t c : policy::decode_code_points(json)) {
    if (c < 0x7F) {
      out += static_cast<char>(c);
    } else if (c < 0x10000) {
      out += fmt::format("\\u{:04x}", c);
    } else {
      out += fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (c >> 10U), 0xDC00 + (c & 0x3FFU));
    }
  }
  fmt::print("{}\n", out);
}

void print_columns(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths(rows.front().size() - 1);
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) fmt::print("{:<{}}  ", row[i], widths[i]);
    fmt::print("{}\n", row.back());
  }
}

std::optional<std::string> prompt_user(std::string_view question) {
  tcflush(STDIN_FILENO, TCIFLUSH);
  fmt::print(stderr, "\n{} ", question);
  std::string line;
  if (!std::getline(std::cin, line)) return std::nullopt;
  return ascii::to_lower(ascii::trim(line));
}

}  // namespace holdpoint::cli
