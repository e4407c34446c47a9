#include "policy/yaml/diagnostics.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

namespace holdpoint::yaml {
namespace {

constexpr std::size_t max_shown = 50;

}  // namespace

std::string Diagnostic::format_line() const {
  if (at.line == 0) return fmt::format("{}: {}", file, message);
  return fmt::format("{}:{}:{}: {}", file, at.line, at.column, message);
}

void Diagnostics::add_message(Position at, std::string message) {
  found_.push_back({file_, at, std::move(message)});
}

std::vector<Diagnostic> Diagnostics::get_sorted() const {
  const auto key = [](const Diagnostic& d) { return std::tie(d.at.line, d.at.column, d.message); };
  auto all = found_;
  std::ranges::sort(all, {}, key);
  all.erase(std::ranges::unique(all, {}, key).begin(), all.end());
  return all;
}

Error Diagnostics::to_error() const {
  const auto all = get_sorted();
  std::string text;
  for (std::size_t i = 0; i < std::min(all.size(), max_shown); ++i) {
    text += (i == 0 ? "" : "\n") + all[i].format_line();
  }
  if (all.size() > max_shown) {
    text += fmt::format("\n{}: and {} more", file_, all.size() - max_shown);
  }
  return {text};
}

}  // namespace holdpoint::yaml
