#include "policy/analysis/pattern_lint.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "policy/base/printable.hpp"
#include "policy/match/base_url.hpp"

namespace holdpoint::policy {
namespace {

// Returns `entry` with the path `text`, or nullopt if that is not a valid template.
std::optional<Entry> replace_entry_path(Entry entry, const std::string& text) {
  auto path = PathTemplate::parse(text);
  if (!path) return std::nullopt;
  entry.path = std::move(*path);
  return entry;
}

// Warns of pattern syntax in the operands of a test that compares literally.
void check_literal_operands(const Entry& entry, const Condition& condition,
                            yaml::Diagnostics& warnings) {
  // A * that follows a space or a parenthesis is SQL, as in "SELECT *" and "COUNT(*)".
  static const RE2 pattern_syntax(R"(([^ (]\*|^\*.|^\^\w|^[A-Za-z_ ]+(?:\|[A-Za-z_ ]+)+$))");
  for (const Operand& operand : condition.operands) {
    std::string symbol;
    if (!RE2::PartialMatch(operand.text, pattern_syntax, &symbol)) continue;
    warnings.add_message(
        entry.at, fmt::format("the {} in {} is literal; use in for alternatives, starts_with "
                              "or contains for a part, or matches for a pattern",
                              symbol[symbol.find_first_of("*^|")], quote_text(operand.text)));
  }
}

// Whether the regular expression appears to be written for a search within the value.
bool is_search_pattern(std::string pattern) {
  static const RE2 word_boundary(R"(\(\^\||\|\^\)|\(\$\||\|\$\)|\w\\s[*+]$)");
  static const RE2 literal(R"(\\[^A]|\[\^?\]?(?:\\.|[^\]])*\])");
  static const RE2 has_wildcard(R"(\^|\\A|\.[*+]|[*+}]\)*$)");
  static const RE2 open_ends(R"(\.\*.*\.\*)");
  if (RE2::PartialMatch(pattern, word_boundary)) return !RE2::PartialMatch(pattern, open_ends);
  RE2::GlobalReplace(&pattern, literal, "x");
  bool is_search = false;
  // Without a group, each | separates two top-level alternatives.
  ascii::for_each_item(pattern, pattern.contains('(') ? '\0' : '|', [&](std::string_view part) {
    is_search |= !RE2::PartialMatch(std::string(part), has_wildcard);
  });
  return is_search;
}

// Warns of a pattern for a statement's keyword, which an upstream accepts in any letter case and
// after a space, a comment or another statement. Anchors mark the exact match as intended.
void check_keyword_pattern(const Entry& entry, const std::string& pattern,
                           yaml::Diagnostics& warnings) {
  static const RE2 keyword(
      R"((?i)(?:^|\\[bs]|[^\w/\\-])(alter|create|delete|drop|exec|execute|grant|insert|merge|revoke|)"
      R"(shutdown|truncate|union|update|chmod|curl|rm|sudo|wget)(?:$|[^\w/:-]))");
  static const RE2 ignores_case(R"(\(\?[a-zU]*i)");
  static const RE2 open_start(R"(^(?:\(\?\w+[:)]|\()*\.\*)"), open_end(R"(\.\*\??\)*$)");
  static const RE2 anchor(R"(^(?:\(\?\w+[:)]|\()*(?:\^|\\A))");
  std::string word;
  if (!RE2::PartialMatch(pattern, keyword, &word) || RE2::PartialMatch(pattern, anchor)) return;
  std::vector<std::string_view> misses;
  if (!RE2::PartialMatch(pattern, ignores_case)) misses.emplace_back("in another letter case");
  if (!RE2::PartialMatch(pattern, open_start)) misses.emplace_back("after other text");
  if (!RE2::PartialMatch(pattern, open_end)) misses.emplace_back("before other text");
  if (misses.empty()) return;
  warnings.add_message(entry.at,
                       fmt::format("matches {0} misses {1} {2}; write contains: {1}, or (?i) and "
                                   ".* at both ends, or ^ and $ if that is intended",
                                   quote_text(pattern), word, fmt::join(misses, " or ")));
}

void check_condition(const Entry& entry, const Condition& condition, yaml::Diagnostics& warnings) {
  static const RE2 glob_star(R"((?:^|[^\\])[\w/:@ -]\*(?:$|[/\w]))");
  if (condition.test != Condition::Test::matches) {
    // In a restriction, a not_in operand that never matches only restricts more.
    if (condition.test != Condition::Test::not_in)
      check_literal_operands(entry, condition, warnings);
    return;
  }
  const std::string& pattern = condition.operands.front().text;
  if (RE2::PartialMatch(pattern, glob_star)) {
    warnings.add_message(entry.at, fmt::format("in the regular expression {}, * repeats the "
                                               "previous character; write .* for any text",
                                               quote_text(pattern)));
  } else if (is_search_pattern(pattern)) {
    warnings.add_message(entry.at,
                         fmt::format("matches {} must match the whole value; use contains or "
                                     "starts_with, add .*, or write ^ and $ if that is intended",
                                     quote_text(pattern)));
  } else {
    check_keyword_pattern(entry, pattern, warnings);
  }
}

// Warns of an MCP selector that is probably not the name in the request's body.
void check_mcp_names(const Entry& entry, const Api& api, yaml::Diagnostics& warnings) {
  static const RE2 other_wildcard(R"(^!|%|[^*][_.-]$)");
  static const RE2 tool_as_method(R"((?i:initialize|ping)|([\w.-]+|[\w.*-]*_[\w*]*))");
  static const RE2 client_prefix(R"((?:mcp__.+?__|(\w+?)(?:__|[./:]))(.+))");
  std::string server, name, message;
  if (RE2::FullMatch(entry.tool, client_prefix, &server, &name) &&
      (server.empty() || ascii::iequals(server, api.name))) {
    message = fmt::format(
        "the tool {} has a prefix that MCP clients do not send; write {}, or {} "
        "if the server's tool does have it",
        quote_text(entry.tool), quote_text(name), quote_text('*' + name));
  } else if (RE2::PartialMatch(entry.tool, other_wildcard)) {
    message = fmt::format(
        "the tool {} is matched literally; write * for any characters, and use "
        "allowed_operations for exceptions",
        quote_text(entry.tool));
  } else if (RE2::FullMatch(entry.rpc_method, tool_as_method, &name) && !name.empty()) {
    message = fmt::format("rpc_method {0} is not an MCP method; for a tool, write tool: {0}",
                          quote_text(name));
  }
  if (!message.empty()) warnings.add_message(entry.at, message);
}

void check_field_name(const Entry& entry, const CallField& field, yaml::Diagnostics& warnings) {
  const auto has_literal_star = [](const FieldPath::Step& step) {
    return step.kind == FieldPath::Step::Kind::key && step.key.contains('*');
  };
  if (std::ranges::none_of(field.path.steps, has_literal_star)) return;
  warnings.add_message(entry.at, fmt::format("the * in the field {} is literal; write [*] for the "
                                             "items of a list, and one entry for each name",
                                             quote_text(field.text)));
}

// Checks the denials and the gates, where an entry that matches too little lets a call through.
class RestrictionLinter {
 public:
  RestrictionLinter(const ApiClauses& clauses, yaml::Diagnostics& warnings)
      : clauses_(clauses), api_(clauses.api), warnings_(warnings) {}

  void check_clause(const Clause& clause) {
    const Entry& entry = *clause.entry;
    for (const Condition& condition : entry.when) {
      check_field_name(entry, condition.field, warnings_);
      check_condition(entry, condition, warnings_);
    }
    if (api_.protocol == Protocol::mcp) check_mcp_names(entry, api_, warnings_);
    // A path from an OpenAPI description is exact.
    if (!entry.path || entry.is_named() || !entry.canonical_text.empty()) return;
    // In /orders or /orders/{id}, the name is more likely the upstream's own collection.
    const PathPattern& segments = entry.path->strict;
    if (segments.size() > 1 && !segments[1].is_placeholder()) {
      check_prefix(clause, "/" + api_.name, "the API's name");
    }
    if (const auto url = parse_base_url(api_, api_.base_url); url && !url->prefix.empty()) {
      check_prefix(clause, url->prefix, "the path of base_url");
    }
    if (entry.path->has_multi_segment() || check_last_placeholder(clause)) return;
    if (clause.rule == nullptr) check_subpaths(clause);
  }

 private:
  // The methods of `clause` for which a call that `entry` selects may be sent without approval.
  [[nodiscard]] Methods find_open_methods(const Clause& clause, const Entry& entry) const {
    const Methods open = (clause.methods & api_.allowed_methods) -
                         clauses_.denials.get_including_methods(entry) -
                         clauses_.gates.get_including_methods(entry);
    return open.empty() ? open : clauses_.allows.get_overlapping_methods(entry, open);
  }

  // Whether an allow entry names a path that begins with `prefix`.
  [[nodiscard]] bool has_allow_under(const Entry& prefix) const {
    const auto is_under = [&](const Clause& allow) {
      const auto& path = allow.entry->path;
      return path && matches(prefix.path->strict, build_generic_path(path->strict));
    };
    return clauses_.allows.find_overlapping(prefix, false, is_under) != nullptr;
  }

  void check_prefix(const Clause& clause, const std::string& prefix, std::string_view source) {
    const std::string& path = clause.entry->path->text;
    if (!ascii::istarts_with(path + '/', prefix + '/')) return;
    const std::string rest = path.size() > prefix.size() ? path.substr(prefix.size()) : "/";
    const auto intended = replace_entry_path(*clause.entry, rest);
    const auto subtree = replace_entry_path({}, prefix + "/**");
    if (!intended || !subtree || has_allow_under(*subtree)) return;
    const Methods restricted =
        clauses_.denials.get_including_methods(*intended) |
        (clause.rule != nullptr ? clauses_.gates.get_including_methods(*intended) : Methods{});
    if (((clause.methods & api_.allowed_methods) - restricted).empty()) return;
    warnings_.add_message(
        clause.entry->at,
        fmt::format("the path {} begins with {}, but paths are relative to the base URL; write {}. "
                    "If the upstream's paths do begin with {}, list them in allowed_operations",
                    quote_text(path), source, quote_text(rest), escape_unprintable(prefix)));
  }

  // Returns whether it warned.
  bool check_last_placeholder(const Clause& clause) {
    static const RE2 multi_segment_name(
        R"((.*/)\{((?i:\w*path|key|uri|url|prefix|directory|)"
        R"((?:file|dir|folder|object|blob|ref|branch)(?:_?name|_?key)?|)"
        R"(rest|proxy|splat|wildcard|any|all))\}/?)");
    std::string parent, name;
    if (!RE2::FullMatch(clause.entry->path->text, multi_segment_name, &parent, &name)) return false;
    const auto deeper =
        replace_entry_path(*clause.entry, fmt::format("{0}{{{1}}}/{{{1}_rest...}}", parent, name));
    if (!deeper) return false;
    // Another gate may have other approvers, so only this rule or a denial counts as covering.
    Methods open =
        (clause.methods & api_.allowed_methods) - clauses_.denials.get_including_methods(*deeper);
    for (const Clause* gate : clauses_.gates.find_including(*deeper)) {
      if (gate->rule == clause.rule) open = open - gate->methods;
    }
    if (clauses_.allows.get_overlapping_methods(*deeper, open).empty()) return false;
    warnings_.add_message(
        clause.entry->at,
        fmt::format("{{{0}}} matches one segment only, so a value with a slash is not covered; "
                    "write {{{0}...}}, or rename the placeholder if one segment is intended",
                    name));
    return true;
  }

  void check_subpaths(const Clause& clause) {
    const Entry& entry = *clause.entry;
    const std::string path(strip_trailing_slash(entry.path->text));
    // These select one operation, and not a resource.
    const bool has_methods = entry.methods != Methods::get_all();
    if (!entry.when.empty() || !entry.operation_id.empty() || api_.protocol == Protocol::git ||
        (has_methods && path.ends_with('}'))) {
      return;
    }
    const auto beneath = replace_entry_path({}, path + "/{rest...}");
    if (!beneath || find_open_methods(clause, *beneath).empty() || has_allow_under(*beneath))
      return;
    warnings_.add_message(
        entry.at,
        fmt::format("this entry denies {} but not the paths beneath it; write {}, or list "
                    "those paths in allowed_operations",
                    quote_text(entry.path->text), quote_text(path + "/**")));
  }

  const ApiClauses& clauses_;
  const Api& api_;
  yaml::Diagnostics& warnings_;
};

}  // namespace

void lint_patterns(const ApiClauses& clauses, yaml::Diagnostics& warnings) {
  for (const Entry& entry : clauses.api.allowed) {
    for (const Condition& condition : entry.when) {
      if (condition.test == Condition::Test::not_in)
        check_literal_operands(entry, condition, warnings);
    }
    const auto message = entry.path ? describe_foreign_syntax(entry.path->text) : "";
    if (message.empty()) continue;
    warnings.add_message(entry.at, fmt::format("the path {} is matched literally; it {}",
                                               quote_text(entry.path->text), message));
  }
  RestrictionLinter linter(clauses, warnings);
  for (const Clause& clause : clauses.denials.get_all()) linter.check_clause(clause);
  for (const Clause& clause : clauses.gates.get_all()) linter.check_clause(clause);
}

}  // namespace holdpoint::policy
