#include "policy/model/path.hpp"

#include <fmt/core.h>
#include <re2/re2.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <utility>

#include "policy/base/encoding.hpp"
#include "policy/base/printable.hpp"
#include "policy/base/unicode.hpp"

namespace holdpoint::policy {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::string_view needs_encoding = " \"#<>?`{}";

// The bytes that are valid in a segment without further checks.
constexpr auto is_plain_byte = [] {
  std::array<bool, 256> table{};
  for (std::size_t c = '!'; c <= '~'; ++c) table[c] = true;
  for (const char c : needs_encoding) table[static_cast<unsigned char>(c)] = false;
  for (const char c : {'%', ';', '\\'}) table[static_cast<unsigned char>(c)] = false;
  return table;
}();

bool is_combining_mark(char32_t c) {
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(c));
  return category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME;
}

bool is_dot_segment(std::string_view segment) { return segment == "." || segment == ".."; }

std::string_view validate_decoded_segment(std::string_view segment, bool allow_semicolons) {
  if (allow_semicolons && segment.contains(';')) {
    // To a servlet container, "..;x" is "..".
    const auto reason = validate_decoded_segment(segment.substr(0, segment.find(';')), false);
    if (!reason.empty()) return reason;
  }
  if (segment.empty()) return "has an empty segment";
  if (is_dot_segment(segment)) return "has a . or .. segment";
  const auto text = decode_code_points(segment);
  // Unicode normalization is quadratic in the length of a run of combining marks.
  if (std::ranges::count_if(text, is_combining_mark) > 256) {
    return "has more than 256 combining marks in one segment";
  }
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (is_control(text[i])) return "has a control character";
    if (text[i] == '/') return "has an encoded slash";
    if (text[i] == '\\') return "has a backslash";
    if (text[i] == ';' && !allow_semicolons) return "has a semicolon";
    if (is_whitespace(text[i]) &&
        (i == 0 || i + 1 == text.size() || text[i - 1] == '.' || text[i + 1] == '.')) {
      return "has whitespace at the edge of a segment or beside a dot";
    }
  }
  return {};
}

std::string_view validate_segment(std::string_view raw, PathOptions options) {
  const std::string decoded = percent_decode(raw);
  const auto escape_count = static_cast<std::size_t>(std::ranges::count(raw, '%'));
  if (decoded.size() + 2 * escape_count != raw.size()) return "has a malformed % escape";
  if (!is_utf8(decoded)) return "has escapes that are not UTF-8";
  static const RE2 url_start("^[A-Za-z][A-Za-z0-9+.-]*://");
  const bool is_url = options.encoded_slashes && RE2::PartialMatch(decoded, url_start);
  for (std::size_t start = 0; start <= decoded.size();) {
    const auto end =
        std::min(options.encoded_slashes ? decoded.find('/', start) : npos, decoded.size());
    const auto part = std::string_view(decoded).substr(start, end - start);
    start = end + 1;
    if (is_url && part.empty()) continue;
    auto reason = validate_decoded_segment(part, options.allow_semicolons);
    if (reason.empty()) {
      reason = validate_decoded_segment(percent_decode(part), options.allow_semicolons);
    }
    if (!reason.empty()) return reason;
  }
  return {};
}

bool splits_character(const SegmentPattern& pattern, std::string_view segment, std::size_t at) {
  if (!pattern.is_escaped) return false;
  const bool continues_utf8 = at + 1 < segment.size() && segment[at] == '%' &&
                              std::string_view("89AB").find(segment[at + 1]) != npos;
  return continues_utf8 || segment[at - 1] == '%' || (at > 1 && segment[at - 2] == '%');
}

std::string mark_inner_slashes(std::string segment) {
  std::ranges::replace(segment, '/', inner_slash);
  return segment;
}

// Returns the offset of the last placeholder when the earlier ones match non-greedily, or npos.
// `starts`, if not null, receives the offset of every placeholder.
std::size_t match_leading(const SegmentPattern& pattern, std::string_view segment,
                          std::vector<std::size_t>* starts = nullptr) {
  if (!segment.starts_with(pattern.literals.front())) return npos;
  std::size_t at = pattern.literals.front().size();
  for (std::size_t i = 1;; ++i) {
    if (starts != nullptr) starts->push_back(at);
    if (i + 1 == pattern.literals.size()) return at;
    do {
      at = segment.find(pattern.literals[i], at + 1);
    } while (at != npos && splits_character(pattern, segment, at));
    if (at == npos) return npos;
    at += pattern.literals[i].size();
  }
}

// Returns each placeholder's value in a matching segment, or nullopt if the split is ambiguous.
std::optional<std::vector<std::string_view>> split_uniquely(const SegmentPattern& pattern,
                                                            std::string_view segment) {
  std::vector<std::size_t> starts;
  match_leading(pattern, segment, &starts);
  std::vector<std::string_view> values(starts.size());
  std::size_t end = segment.size() - pattern.literals.back().size();
  for (std::size_t i = starts.size(); i-- > 0;) {
    values[i] = segment.substr(starts[i], end - starts[i]);
    const std::string& before = pattern.literals[i];
    const auto latest = segment.substr(0, end - 1).rfind(before);
    end = starts[i] - before.size();
    if (i > 0 && latest != end) return std::nullopt;
  }
  return values;
}

Expected<std::vector<std::string>> split_at_placeholders(std::string_view segment,
                                                         PathTemplate& parsed,
                                                         bool& spans_segments) {
  static const RE2 placeholder(R"(([^{}]*)\{([A-Za-z_][A-Za-z0-9_]*)(\.\.\.)?\})");
  std::vector<std::string> literals;
  re2::StringPiece rest(segment.data(), segment.size());
  for (std::string literal, name, ellipsis;
       rest.find('{') != npos && RE2::Consume(&rest, placeholder, &literal, &name, &ellipsis);) {
    literals.push_back(literal);
    parsed.names.push_back(name);
    if (!ellipsis.empty()) parsed.multi_segment_name = name;
    spans_segments |= !ellipsis.empty();
  }
  literals.emplace_back(rest.data(), rest.size());
  if (literals.back().find_first_of("{}") != npos) {
    return std::unexpected(
        Error{"has braces that are not a placeholder; write {name} for one segment or {name...} "
              "for several, with letters, digits and _ in the name"});
  }
  if (spans_segments && (literals.size() > 2 || (!literals[0].empty() && !literals[1].empty()))) {
    return std::unexpected(
        Error{"may have text before or after {name...} in its segment, but not both, and no other "
              "placeholder"});
  }
  return literals;
}

// Appends one segment of a template to each normal form of `parsed`.
Expected<void> append_segment(std::string_view segment, PathTemplate& parsed,
                              PathPattern& per_character) {
  const auto append_multi_segment = [&] {
    for (PathPattern* pattern : {&parsed.strict, &parsed.lenient, &per_character}) {
      pattern->push_back({{std::string(multi_segment_marker)}, false, true});
    }
  };
  if (segment == "**") {
    append_multi_segment();
    return {};
  }
  bool spans_segments = false;
  const auto literals = split_at_placeholders(segment, parsed, spans_segments);
  if (!literals) return std::unexpected(literals.error());
  const bool has_suffix = !literals->back().empty();
  if (spans_segments && has_suffix) append_multi_segment();
  SegmentPattern& strict = parsed.strict.emplace_back(SegmentPattern{.is_escaped = true});
  parsed.lenient.emplace_back();
  per_character.emplace_back();
  std::string sample;
  for (const std::string& literal : *literals) {
    sample += (strict.literals.empty() ? "" : "x") + literal;
    strict.literals.push_back(normalize_strict(literal));
    parsed.lenient.back().literals.push_back(normalize_lenient(literal));
    per_character.back().literals.push_back(normalize_per_character(literal));
  }
  if (spans_segments && !has_suffix) append_multi_segment();
  const auto reason = validate_segment(sample, {});
  if (!reason.empty()) return std::unexpected(Error{std::string(reason)});
  return {};
}

// Removes and returns the segments that `**` matches, given the number of patterns after it.
std::string_view pop_multi_segment(std::string_view& rest, std::size_t following_count) {
  std::size_t end = rest.size();
  for (; following_count > 0 && end > 0; --following_count) end = rest.rfind('/', end - 1);
  const auto segments = rest.substr(0, end);
  rest.remove_prefix(end);
  return segments;
}

}  // namespace

std::string_view validate_path(std::string_view path, PathOptions options) {
  if (!path.starts_with('/')) return "does not begin with /";
  for (auto rest = strip_trailing_slash(path); !rest.empty();) {
    const auto segment = pop_segment(rest);
    const bool is_plain = std::ranges::all_of(
        segment, [](char c) { return is_plain_byte[static_cast<unsigned char>(c)]; });
    if (is_plain && !segment.empty() && !is_dot_segment(segment)) continue;
    if (!is_ascii(segment) || segment.find_first_of(needs_encoding) != npos) {
      return "has a character that must be percent-encoded";
    }
    if (const auto reason = validate_segment(segment, options); !reason.empty()) return reason;
  }
  return {};
}

std::string strip_path_parameters(std::string_view path) {
  std::string stripped;
  bool is_in_parameters = false;
  for (const char c : path) {
    is_in_parameters = c == ';' || (is_in_parameters && c != '/');
    if (!is_in_parameters) stripped += c;
  }
  return stripped;
}

std::string normalize_strict(std::string_view text) {
  std::string out;
  for (auto at = text.find('%'); at != npos; at = text.find('%')) {
    out.append(text.substr(0, at)).append(percent_encode(percent_decode(text.substr(at, 3))));
    text.remove_prefix(std::min(at + 3, text.size()));
  }
  return out.append(text);
}

std::string normalize_lenient(std::string_view segment) {
  return mark_inner_slashes(fold_nfkc(percent_decode(percent_decode(segment))));
}

std::string normalize_per_character(std::string_view segment) {
  return mark_inner_slashes(fold_per_character(percent_decode(segment)));
}

bool SegmentPattern::matches(std::string_view segment) const {
  if (is_literal()) return segment == literals.front();
  if (segment == multi_segment_marker) return false;
  const auto at = match_leading(*this, segment);
  return at != npos && at + literals.back().size() < segment.size() &&
         segment.ends_with(literals.back()) &&
         !splits_character(*this, segment, segment.size() - literals.back().size());
}

bool matches(const PathPattern& pattern, std::string_view segments) {
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i].is_multi_segment) {
      pop_multi_segment(segments, pattern.size() - i - 1);
    } else if (segments.empty() || !pattern[i].matches(pop_segment(segments))) {
      return false;
    }
  }
  return segments.empty();
}

std::string build_generic_path(const PathPattern& pattern) {
  std::string path;
  for (const SegmentPattern& segment : pattern) {
    char before = '/';
    for (const std::string& literal : segment.literals)
      path += std::exchange(before, '\x02') + literal;
  }
  return path;
}

Expected<PathTemplate> PathTemplate::parse(std::string_view text) {
  if (!text.starts_with('/')) return std::unexpected(Error{"must begin with /"});
  if (text.find_first_of("?#") != npos) {
    return std::unexpected(
        Error{"may not contain a query or a fragment; test a parameter with `when`"});
  }
  if (has_whitespace(text))
    return std::unexpected(Error{"may not contain whitespace; write a space as %20"});
  PathTemplate parsed{.text = std::string(text)};
  PathPattern per_character;
  for (auto rest = strip_trailing_slash(text); !rest.empty();) {
    const auto appended = append_segment(pop_segment(rest), parsed, per_character);
    if (!appended) return std::unexpected(appended.error());
  }
  if (std::ranges::count(parsed.strict, true, &SegmentPattern::is_multi_segment) > 1) {
    return std::unexpected(Error{"may have only one ** or {name...}"});
  }
  if (per_character != parsed.lenient) parsed.per_character = std::move(per_character);
  return parsed;
}

bool PathTemplate::has_multi_segment() const {
  return std::ranges::any_of(strict, &SegmentPattern::is_multi_segment);
}

std::optional<std::string> PathTemplate::capture_placeholder(std::string_view path,
                                                             std::string_view name) const {
  const std::string normalized = normalize_strict(strip_trailing_slash(path));
  if (std::ranges::count(names, name) != 1 || !matches(strict, normalized)) return std::nullopt;
  auto index = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
  std::string_view rest = normalized, spanned;
  for (std::size_t i = 0; i < strict.size(); ++i) {
    if (strict[i].is_multi_segment) {
      spanned = pop_multi_segment(rest, strict.size() - i - 1);
      continue;
    }
    const auto segment = pop_segment(rest);
    const std::size_t placeholder_count = strict[i].literals.size() - 1;
    if (index >= placeholder_count) {
      index -= placeholder_count;
      continue;
    }
    const auto values = split_uniquely(strict[i], segment);
    if (!values) return std::nullopt;
    std::string value((*values)[index]);
    if (name == multi_segment_name && strict[i].literals.back().empty()) {
      value += pop_multi_segment(rest, strict.size() - i - 2);
    } else if (name == multi_segment_name && !spanned.empty()) {
      value = fmt::format("{}/{}", spanned.substr(1), value);
    }
    return percent_decode(value);
  }
  return std::nullopt;
}

std::string describe_foreign_syntax(std::string_view text) {
  static const RE2 foreign_placeholder(
      R"((/)(?::(\w+)|\$(\w*(?i:id))\b)|<(?:\w+:)?(\w+)>|\$\{(\w+)\}|\[(\w+)\])");
  static const RE2 foreign_multi_segment(R"(<path:(\w+)>|\[+\.\.\.(\w+)\]+|:(\w+)[*+]|\*(\w+)$)");
  static const RE2 regex_syntax(R"([|\[\]^]|\.\+|\$$|/\.\.\.(?:/|$)|\(\.\*\))");
  std::string replacement(text);
  RE2::GlobalReplace(&replacement, foreign_multi_segment, R"({\1\2\3\4...})");
  RE2::GlobalReplace(&replacement, foreign_placeholder, R"(\1{\2\3\4\5\6})");
  if (RE2::PartialMatch(replacement, regex_syntax)) {
    return "is not a regular expression; write {name} for one segment or ** for any number, and "
           "percent-encode a literal character";
  }
  for (auto rest = strip_trailing_slash(replacement); !rest.empty();) {
    if (const auto segment = pop_segment(rest); segment == "**" || !segment.contains('*')) continue;
    return "has \"*\", which is ambiguous; write {name} for one segment or part of one, ** as a "
           "whole segment for any number, or %2A for a literal *";
  }
  if (replacement == text) return {};
  return fmt::format(
      "has another tool's placeholder syntax; write {}, or percent-encode a literal character",
      quote_text(replacement));
}

}  // namespace holdpoint::policy
