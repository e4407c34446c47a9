#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/base/error.hpp"

// Request paths, path templates and their normal forms. Allow entries compare the strict form,
// which only normalizes percent-escapes. Denials and gates compare two forms: the lenient form,
// which models the most permissive upstream, and the per-character form, which models most others.
namespace holdpoint::policy {

// The characters that an API accepts inside a placeholder.
struct PathOptions {
  bool encoded_slashes = false;
  bool allow_semicolons = false;
};

// Returns the reason that `path` is invalid, or an empty string. Paths are never repaired.
std::string_view validate_path(std::string_view path, PathOptions options);

// Returns the form that is compared: a slash before each segment, so the root is empty.
constexpr std::string_view strip_trailing_slash(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  return path;
}

// Removes and returns the first segment of `rest`, which must not be empty.
constexpr std::string_view pop_segment(std::string_view& rest) {
  std::size_t end = 1;
  while (end < rest.size() && rest[end] != '/') ++end;
  const auto segment = rest.substr(1, end - 1);
  rest.remove_prefix(end);
  return segment;
}

// Removes ";parameters" from each segment, as servlet containers do.
std::string strip_path_parameters(std::string_view path);

std::string normalize_strict(std::string_view text);

// In a lenient form, represents a slash that decoding or Unicode folding produced.
inline constexpr char inner_slash = '\x01';
std::string normalize_lenient(std::string_view segment);
// Decodes once and folds each character separately, so that every strict match is also a match in
// this form. The lenient form may compose a literal with a following combining mark.
std::string normalize_per_character(std::string_view segment);

// Represents `**` in a generic path. Only `**` matches it.
inline constexpr std::string_view multi_segment_marker = "\x03";

// One segment of a template in one normal form: literals with a placeholder between each two.
struct SegmentPattern {
  std::vector<std::string> literals;
  bool is_escaped = false;        // the strict form, where a character may be several escapes
  bool is_multi_segment = false;  // `**`; its only literal is multi_segment_marker

  [[nodiscard]] bool is_literal() const { return literals.size() == 1 && !is_multi_segment; }
  [[nodiscard]] bool is_placeholder() const {
    return literals.size() == 2 && literals[0].empty() && literals[1].empty();
  }
  [[nodiscard]] bool matches(std::string_view segment) const;

  auto operator<=>(const SegmentPattern&) const = default;
};
// Has at most one `**`. `{name...}` is stored as a placeholder next to a `**`.
using PathPattern = std::vector<SegmentPattern>;

// `segments` is in the strict form, without a trailing slash.
bool matches(const PathPattern& pattern, std::string_view segments);

// Fills each placeholder with a byte that no literal has. Another pattern that matches the result
// matches every path that `pattern` matches.
std::string build_generic_path(const PathPattern& pattern);

struct PathTemplate {
  [[nodiscard]] static Expected<PathTemplate> parse(std::string_view text);

  // Returns the decoded value of placeholder `name`. Returns nullopt if `path` does not match
  // strictly, if it can be split in two ways, or if `name` occurs twice.
  [[nodiscard]] std::optional<std::string> capture_placeholder(std::string_view path,
                                                               std::string_view name) const;
  [[nodiscard]] bool has_multi_segment() const;

  std::string text;
  std::vector<std::string> names;  // of the placeholders, in order
  std::string multi_segment_name;  // of the `{name...}` placeholder
  PathPattern strict, lenient;
  std::optional<PathPattern> per_character;  // set if it differs from `lenient`
};

// If the template `text` uses another tool's wildcard syntax, which is literal here, returns a
// message with the replacement. Otherwise returns an empty string.
std::string describe_foreign_syntax(std::string_view text);

}  // namespace holdpoint::policy
