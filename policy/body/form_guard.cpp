#include "policy/body/form_guard.hpp"

#include <algorithm>

#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::string_view override_name = "_method";
// The name and the character before it, each percent-encoded.
constexpr std::size_t lookbehind_size = 3 * (override_name.size() + 1);

std::string_view get_lookbehind(std::string_view text) {
  return text.substr(text.size() - std::min(text.size(), lookbehind_size));
}

bool ends_in_override_name(std::string_view text) {
  const std::string decoded = ascii::to_lower(form_decode(text));
  if (decoded.size() <= override_name.size() || !decoded.ends_with(override_name)) return false;
  const char before = decoded[decoded.size() - override_name.size() - 1];
  return before == '&' || before == ';' || before == ' ';
}

}  // namespace

bool FormGuard::check_chunk(std::string_view chunk) {
  for (auto position = chunk.find('='); position != std::string_view::npos;
       position = chunk.find('=', position + 1)) {
    // The name ends in d, D, %64 or %44.
    const char last = position > 0 ? chunk[position - 1] : tail_.back();
    if (ascii::to_lower(last) != 'd' && last != '4') continue;
    const std::string_view before = get_lookbehind(chunk.substr(0, position));
    if (ends_in_override_name((position < lookbehind_size ? tail_ : "") + std::string(before)))
      return false;
  }
  tail_ = std::string(get_lookbehind(tail_.append(get_lookbehind(chunk))));
  return true;
}

}  // namespace holdpoint::policy
