#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

// Functions for protocol text. Case conversion affects only ASCII letters.
namespace holdpoint::ascii {

constexpr char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c | 0x20) : c; }

constexpr bool is_alnum(char c) {
  return (to_lower(c) >= 'a' && to_lower(c) <= 'z') || (c >= '0' && c <= '9');
}

inline std::string to_lower(std::string_view text) {
  std::string out(text);
  for (char& c : out) c = to_lower(c);
  return out;
}

constexpr bool iequals(std::string_view a, std::string_view b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](char x, char y) { return to_lower(x) == to_lower(y); });
}

constexpr bool istarts_with(std::string_view text, std::string_view prefix) {
  return iequals(text.substr(0, prefix.size()), prefix);
}

// Whether every byte is a VCHAR of RFC 5234: printable ASCII other than space.
constexpr bool is_visible(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

constexpr std::string_view trim(std::string_view text) {
  constexpr std::string_view whitespace = " \t\r\n";
  const auto first = text.find_first_not_of(whitespace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(whitespace) - first + 1);
}

// The text before and after the first separator. Without one, the second half is empty.
constexpr std::pair<std::string_view, std::string_view> split_once(std::string_view text,
                                                                   char separator) {
  const auto position = text.find(separator);
  if (position == std::string_view::npos) return {text, {}};
  return {text.substr(0, position), text.substr(position + 1)};
}

// Visits each trimmed, non-empty item of a list such as "gzip, zstd".
template <class Visit>
constexpr void for_each_item(std::string_view list, char separator, Visit visit) {
  while (!list.empty()) {
    const auto [item, rest] = split_once(list, separator);
    if (const auto trimmed = trim(item); !trimmed.empty()) visit(trimmed);
    list = rest;
  }
}

// Returns nullopt unless all of `text` is a decimal number in the range of `Integer`.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text) {
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace holdpoint::ascii
