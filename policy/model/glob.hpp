#pragma once

#include <string_view>

// Name patterns, in which `*` matches any sequence of characters.
namespace holdpoint::policy {

constexpr bool is_glob(std::string_view pattern) { return pattern.contains('*'); }

// If `text` is itself a pattern, a match means that `pattern` matches everything that `text` does.
bool matches_glob(std::string_view pattern, std::string_view text);
bool matches_glob_caseless(std::string_view pattern, std::string_view text);

// Whether some name matches both patterns, ignoring case.
bool globs_overlap(std::string_view first, std::string_view second);

}  // namespace holdpoint::policy
