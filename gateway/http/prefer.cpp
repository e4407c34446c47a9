#include "gateway/http/prefer.hpp"

namespace holdpoint::http {
namespace {

constexpr std::uint64_t max_wait_s = 3600;

std::pair<std::string_view, std::string_view> split_preference(std::string_view item) {
  auto [name, value] = ascii::split_once(ascii::split_once(item, ';').first, '=');
  value = ascii::trim(value);
  if (value.size() >= 2 && value.front() == '"' && value.back() == '"') {
    value = value.substr(1, value.size() - 2);
  }
  return {ascii::trim(name), value};
}

}  // namespace

Preferences read_preferences(HeaderViews headers) {
  Preferences preferences;
  for (const auto& header : headers) {
    if (!ascii::iequals(header.name, "Prefer")) continue;
    ascii::for_each_item(header.value, ',', [&](std::string_view item) {
      const auto [name, value] = split_preference(item);
      if (ascii::iequals(name, "respond-async")) preferences.respond_async = true;
      const auto seconds = ascii::parse_integer<std::uint64_t>(value);
      if (ascii::iequals(name, "wait") && seconds && !preferences.wait) {
        preferences.wait = std::chrono::seconds(std::min(*seconds, max_wait_s));
      }
    });
  }
  return preferences;
}

std::string remove_applied_preferences(std::string_view prefer) {
  std::string remaining;
  bool is_changed = false;
  ascii::for_each_item(prefer, ',', [&](std::string_view item) {
    const auto [name, value] = split_preference(item);
    if ((ascii::iequals(name, "wait") && !value.empty()) || ascii::iequals(name, "respond-async")) {
      is_changed = true;
    } else {
      remaining.append(remaining.empty() ? "" : ", ").append(item);
    }
  });
  return is_changed ? remaining : std::string(prefer);
}

}  // namespace holdpoint::http
