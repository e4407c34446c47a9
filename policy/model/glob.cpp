#include "policy/model/glob.hpp"

#include <string>

#include "policy/base/unicode.hpp"

namespace holdpoint::policy {

bool matches_glob(std::string_view pattern, std::string_view text) {
  auto star = pattern.find('*');
  if (star == pattern.npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  text.remove_prefix(star);
  while (true) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == pattern.npos) return text.ends_with(pattern);
    const auto offset = text.find(pattern.substr(0, star));
    if (offset == text.npos) return false;
    text.remove_prefix(offset + star);
  }
}

bool matches_glob_caseless(std::string_view pattern, std::string_view text) {
  return is_glob(pattern) ? matches_glob(fold_case(pattern), fold_case(text))
                          : equals_caseless(pattern, text);
}

bool globs_overlap(std::string_view first, std::string_view second) {
  if (!is_glob(second)) return matches_glob_caseless(first, second);
  if (!is_glob(first)) return matches_glob_caseless(second, first);
  const std::string a = fold_case(first), b = fold_case(second);
  const auto get_prefix = [](const std::string& glob) { return glob.substr(0, glob.find('*')); };
  const auto get_suffix = [](const std::string& glob) { return glob.substr(glob.rfind('*') + 1); };
  return (a.starts_with(get_prefix(b)) || b.starts_with(get_prefix(a))) &&
         (a.ends_with(get_suffix(b)) || b.ends_with(get_suffix(a)));
}

}  // namespace holdpoint::policy
