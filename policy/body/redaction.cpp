#include "policy/body/redaction.hpp"

#include <algorithm>

#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/search.hpp"
#include "policy/base/unicode.hpp"

namespace holdpoint::policy {
namespace {

// A leading separator is kept, so that `_id` differs from `id`.
std::string fold_name(std::string_view name) {
  std::string folded = fold_case(ascii::trim(name));
  if (folded.empty()) return folded;
  if (folded.front() == '-') folded.front() = '_';
  const auto is_word_separator = [](char c) { return c == '_' || c == '-' || c == ' '; };
  folded.erase(std::remove_if(folded.begin() + 1, folded.end(), is_word_separator), folded.end());
  return folded;
}

bool is_list_index(std::string_view part) {
  return std::ranges::all_of(part, [](char c) { return c == '*' || (c >= '0' && c <= '9'); });
}

std::string_view trim_trailing(std::string_view text, std::string_view bytes) {
  return text.substr(0, text.find_last_not_of(bytes) + 1);
}

// `a` of `a.0.1`.
std::string_view strip_indexes(std::string_view name) {
  for (;;) {
    const std::string_view rest = trim_trailing(name, "0123456789");
    if (rest.size() == name.size() || !rest.ends_with('.')) return name;
    name = rest.substr(0, rest.size() - 1);
  }
}

// `a` of `a[b][]`.
std::string_view strip_bracket_groups(std::string_view name) {
  while (name.ends_with(']')) {
    const std::size_t start = name.substr(0, name.size() - 1).find_last_of("[]");
    if (start == std::string_view::npos || name[start] != '[') break;
    name = name.substr(0, start);
  }
  return name;
}

// Visits each part of `name`, with whether a `redact` name may end there: true if the rest indexes
// that field, as in `token[0]`. Otherwise an agent could hide a value under `token.js`.
template <class Visit>
void for_each_name_part(std::string_view name, Visit visit) {
  // PHP truncates a name at a NUL, so the bytes after one must not cause redaction.
  name = ascii::split_once(name, '\0').first;
  const std::string_view unindexed = strip_indexes(name);
  const char* const last = std::min(unindexed.end(), trim_trailing(name, ".[]").end());
  const char* const groups = strip_bracket_groups(unindexed).end();
  while (!name.empty()) {
    const char* const end =
        std::ranges::find_if(name, [](char c) { return c == '.' || c == '[' || c == ']'; });
    if (std::string part = fold_name({name.begin(), end}); !part.empty()) {
      visit(std::move(part), end >= last || (end >= groups && *end != '.'));
    }
    name = {end == name.end() ? end : end + 1, name.end()};
  }
}

// A `redact` name may have a source prefix, like a condition's field.
std::string_view strip_source_prefix(std::string_view name) {
  const auto [source, rest] = ascii::split_once(name, '.');
  const bool is_source = source == "body" || source == "query" || source == "header";
  return is_source && !rest.empty() ? rest : name;
}

bool is_name_byte(char c) {
  return ascii::is_alnum(c) || static_cast<unsigned char>(c) >= 0x80 ||
         std::string_view("_-.%+[]").find(c) != std::string_view::npos;
}

std::string_view get_trailing_name(std::string_view text) {
  return {std::find_if_not(text.rbegin(), text.rend(), is_name_byte).base(), text.end()};
}

// `'a':` also ends a line of code, so it counts only where an object's member can begin.
std::string_view get_trailing_quoted_key(std::string_view text) {
  text = trim_trailing(text, " \t\r\n");
  if (!text.ends_with('"') && !text.ends_with('\'')) return {};
  const std::string_view name = get_trailing_name(trim_trailing(text, "\"'\\"));
  if (text.ends_with('"') || name.empty()) return name;
  const std::string_view before = trim_trailing({text.begin(), name.begin()}, "'\\ \t\r\n");
  return before.ends_with('{') || before.ends_with(',') ? name : std::string_view();
}

}  // namespace

bool is_credential_header(std::string_view name) {
  constexpr std::string_view suffixes[] = {
      "authorization", "apikey",        "apitoken",     "authtoken",    "authkey",
      "accesstoken",   "securitytoken", "sessiontoken", "privatetoken", "subscriptionkey"};
  const std::string folded = fold_name(name);
  return folded == "cookie" ||
         std::ranges::any_of(suffixes, [&](auto suffix) { return folded.ends_with(suffix); });
}

bool is_credential_parameter(std::string_view name) {
  constexpr std::string_view names[] = {"clientsecret",  "refreshtoken", "idtoken",
                                        "bearertoken",   "password",     "xamzsignature",
                                        "xgoogsignature"};
  // `authorization` also names the object of a payment, which an approver must see.
  const std::string folded = fold_name(name);
  return std::ranges::contains(names, folded) ||
         (is_credential_header(name) && !folded.ends_with("authorization"));
}

Redaction::Redaction(std::vector<std::string> get_names) : names_(std::move(get_names)) {
  for (const std::string& name : names_) {
    std::vector<std::string> parts;
    for_each_name_part(strip_source_prefix(name), [&](std::string part, bool) {
      if (parts.empty() || !is_list_index(part)) parts.push_back(std::move(part));
    });
    for (std::size_t i = 0; i < parts.size(); ++i) {
      parts_.push_back({parts[i], i == 0, i + 1 == parts.size()});
    }
  }
}

Redaction::MatchState Redaction::enter_field(const MatchState& parent, std::string_view key) const {
  if (empty()) return {};
  MatchState state = parent;
  for_each_name_part(key, [&](const std::string& key_part, bool may_end) {
    std::vector<std::uint32_t> next;
    for (std::uint32_t i = 0; i < parts_.size(); ++i) {
      const Part& part = parts_[i];
      if (part.folded != key_part ||
          !(part.first || std::ranges::count(state.pending_parts, i) > 0)) {
        continue;
      }
      state.is_redacted = state.is_redacted || (part.last && may_end);
      if (!part.last) next.push_back(i + 1);
    }
    if (!next.empty() || !is_list_index(key_part)) state.pending_parts = std::move(next);
  });
  return state;
}

bool Redaction::matches_last_part(std::string_view key) const {
  bool found = false;
  for_each_name_part(key, [&](const std::string& key_part, bool may_end) {
    for (const Part& part : parts_)
      found = found || (may_end && part.last && part.folded == key_part);
  });
  return found;
}

bool Redaction::is_mentioned_in(std::string_view text) const {
  if (empty()) return false;
  const std::string folded = fold_name(text);
  bool has_each_part = false;
  return std::ranges::any_of(parts_, [&](const Part& part) {
    const std::string_view word = std::string_view(part.folded).substr(part.folded[0] == '_');
    has_each_part =
        (part.first || has_each_part) && find_bytes(folded, word) != std::string_view::npos;
    return part.last && has_each_part;
  });
}

bool Redaction::is_field_in(std::string_view text) const {
  if (empty()) return false;
  for (std::size_t position = 0; position < text.size(); ++position) {
    std::string_view name;
    if (text[position] == '=' && !text.substr(position).starts_with("=="))
      name = get_trailing_name(text.substr(0, position));
    if (text[position] == ':') name = get_trailing_quoted_key(text.substr(0, position));
    if (!name.empty() && matches_last_part(form_decode(name)))
      return is_mentioned_in(form_decode(text));
  }
  return false;
}

}  // namespace holdpoint::policy
