#include "policy/analysis/lint.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "policy/analysis/budget_analysis.hpp"
#include "policy/analysis/clauses.hpp"
#include "policy/analysis/pattern_lint.hpp"
#include "policy/analysis/scalar_types.hpp"
#include "policy/base/printable.hpp"
#include "policy/base/unicode.hpp"
#include "policy/load/openapi.hpp"
#include "policy/match/call_reader.hpp"
#include "policy/match/header_filter.hpp"
#include "policy/model/describe.hpp"
#include "policy/model/entries.hpp"

namespace holdpoint::policy {
namespace {

class Linter : public ApiClauses {
 public:
  Linter(const Api& source_api, yaml::Diagnostics& warnings)
      : ApiClauses(source_api), warnings_(warnings) {}

  void check_allows() {
    for (const Entry& entry : api.allowed) {
      if (entry.unresolved) {
        warn_unresolved(entry, "allows nothing");
      } else if (entry.methods.empty()) {
        warnings_.add_message(entry.at,
                              "this entry allows nothing: its operationId has other methods");
      } else if ((entry.methods & api.allowed_methods).empty()) {
        warnings_.add_message(entry.at,
                              fmt::format("this entry allows nothing: allowed_methods lacks {}",
                                          format_description(entry.methods)));
      } else if (entry.path && !is_ascii(entry.path->text)) {
        warnings_.add_message(
            entry.at,
            "this entry allows nothing: calls are percent-encoded, so encode its path too");
      }
    }
  }

  void check_denials() {
    for (const Entry& entry : api.denied) {
      if (entry.unresolved)
        warn_unresolved(entry, "denies " + format_description(Entry{}, entry.methods));
    }
  }

  void check_gates() {
    for (const auto own_clauses : group_by_rule(gates)) check_rule(own_clauses);
  }

  void check_headers() {
    for_each_field(api, [&](const CallField& field, yaml::Position position, const Entry*) {
      check_header(position, field);
    });
  }

  void check_websocket() {
    if (!api.websocket) return;
    warnings_.add_message(api.at,
                          "websocket: true relays messages that no rule reads; only the GET that "
                          "opens the connection is evaluated");
  }

  void check_redacted_names() {
    for (const std::string& name : api.redact.get_names()) {
      static const RE2 wildcard(R"([^.[]\*|\*[^.\]]|^\*|^\$\.)");
      if (api.redact.is_redacted_name(name) && !RE2::PartialMatch(name, wildcard)) continue;
      warnings_.add_message(
          api.at,
          fmt::format(
              "redact takes a field's whole name, with no wildcard or `$`, so \"{}\" masks nothing",
              escape_unprintable(name)));
    }
  }

  void check_redacted_placeholders() {
    for_each_entry(api, [&](const Entry& entry) {
      if (!entry.path) return;
      for (const std::string& name : entry.path->names) {
        if (!api.redact.is_redacted_name(name)) continue;
        warnings_.add_message(
            entry.at,
            fmt::format("redact does not mask {{{}}}: a call's path is shown and logged as it is",
                        name));
      }
    });
  }

  void check_openapi_operations(const OpenApi& description) {
    Api described;
    for (const OpenApi::Operation& operation : description.operations) {
      described.allowed.push_back(
          {.methods = description.get_methods(operation), .path = operation.path});
    }
    const Clauses operations(described, Clauses::Kind::allows);
    for_each_entry(api, [&](const Entry& entry) {
      if (!entry.path || entry.is_named() || entry.methods.empty()) return;
      const Methods known = operations.get_including_methods(entry) & entry.methods;
      const bool any_method = entry.methods == Methods::get_all();
      const Methods unmatched = entry.methods - known - Methods{Method::head};
      if (any_method && !known.empty()) return;
      const Methods missing = unmatched - operations.get_overlapping_methods(entry, unmatched);
      if (any_method ? missing != unmatched : missing.empty()) return;
      warnings_.add_message(entry.at,
                            fmt::format("{} has no operation {}", escape_unprintable(api.openapi),
                                        format_description({.path = entry.path},
                                                           any_method ? entry.methods : missing)));
    });
  }

 private:
  void check_header(yaml::Position at, const CallField& field) {
    if (may_hold_credential(field)) {
      warnings_.add_message(
          at, field.text +
                  " is never read, as it may contain the caller's own credential; use "
                  "caller.agent or caller.requester");
    } else if (field.source == CallField::Source::header && is_removed_header(field.name)) {
      warnings_.add_message(at, field.text + " is never forwarded, and so counts as missing");
    }
  }

  void warn_unresolved(const Entry& entry, std::string_view effect) {
    warnings_.add_message(
        entry.at, fmt::format("operationId {} is unresolved, so this entry {}; add its path, or "
                              "name an OpenAPI file that has it",
                              quote_text(entry.operation_id), effect));
  }

  void check_rule(std::span<const Clause> own_clauses) {
    const Rule& rule = *own_clauses.front().rule;
    std::vector<std::pair<const Clause*, std::string>> unreachable;
    for (const Clause& clause : own_clauses) {
      if (auto reason = explain_unreachable(clause); !reason.empty()) {
        unreachable.emplace_back(&clause, std::move(reason));
      } else if (!clause.is_whole_method()) {
        check_ambiguity(clause);
      }
    }
    if (unreachable.size() == own_clauses.size()) {
      warnings_.add_message(
          rule.at, fmt::format("rule {} can never apply: {}", rule.index, unreachable[0].second));
      return;
    }
    for (const auto& [clause, reason] : unreachable) {
      warnings_.add_message(
          clause->get_position(),
          fmt::format("this part of rule {} can never apply: {}", rule.index, reason));
    }
    const Methods disallowed = rule.methods - api.allowed_methods;
    if (!disallowed.empty() && disallowed != rule.methods && rule.methods != Methods::get_all()) {
      warnings_.add_message(
          rule.at, fmt::format("rule {} gates {}, which is not allowed: allowed_methods lacks it",
                               rule.index, format_description(disallowed)));
    }
    if (api.graphql_path && rule.methods.contains(Method::post)) {
      warnings_.add_message(rule.at,
                            "gating POST also gates GraphQL queries; gate paths, and use "
                            "operations: [{graphql: {type: mutation}}]");
    }
    if (api.protocol == Protocol::git && !rule.methods.empty()) {
      warnings_.add_message(rule.at,
                            "git fetches and pushes are both POST requests; to gate pushes, use "
                            "operations: [{git: {action: [create, update, delete]}}]");
    }
    if (api.protocol == Protocol::mcp && rule.methods.contains(Method::post)) {
      warnings_.add_message(rule.at,
                            "gating POST also gates initialize and tools/list; to gate every "
                            "tool, use operations: [{rpc_method: tools/call}]");
    }
  }

  [[nodiscard]] std::string explain_unreachable(const Clause& clause) const {
    const Entry& entry = *clause.entry;
    const auto gated =
        format_description(entry, clause.is_whole_method() ? clause.rule->methods : entry.methods);
    Methods reachable = clause.methods & api.allowed_methods;
    if (reachable.empty())
      return fmt::format("it gates {}, which is not allowed: allowed_methods lacks it", gated);
    reachable = allows.get_overlapping_methods(entry, reachable);
    if (reachable.empty()) {
      return fmt::format("it gates {}, which is not allowed: allowed_operations lacks it", gated);
    }
    reachable = reachable - denials.get_including_methods(entry);
    if (reachable.empty())
      return fmt::format("it gates {}, which is not allowed: it is denied", gated);
    for (const Clause* other : gates.find_including(entry)) {
      if (other->rule->index >= clause.rule->index) break;
      reachable = reachable - other->methods;
      if (!reachable.empty()) continue;
      return fmt::format(
          "rule {} (line {}) comes first and also covers {}; put the narrower rule "
          "before it",
          other->rule->index, other->rule->at.line, gated);
    }
    return {};
  }

  // Whether this rule or an earlier one definitely covers the entry's calls that lack the field.
  [[nodiscard]] bool covers_absence(const Clause& clause, const Condition& condition) const {
    Entry absent = *clause.entry;
    std::erase_if(absent.when,
                  [&](const auto& other) { return other.field.text == condition.field.text; });
    absent.when.push_back(
        {condition.field, Condition::Test::present, {{Operand::Type::boolean, "false"}}});
    Methods uncovered = clause.methods & api.allowed_methods;
    for (const Clause* other : gates.find_including(absent)) {
      if (other->rule->index <= clause.rule->index) uncovered = uncovered - other->methods;
    }
    return (uncovered - denials.get_including_methods(absent)).empty();
  }

  void check_ambiguity(const Clause& clause) {
    const Entry& entry = *clause.entry;
    if (entry.unresolved)
      warn_unresolved(entry, "gates " + format_description(Entry{}, entry.methods));
    const auto uncovered = std::ranges::find_if(entry.when, [&](const Condition& condition) {
      const auto source = condition.field.source;
      return condition.test != Condition::Test::present && source != CallField::Source::path &&
             source != CallField::Source::agent && source != CallField::Source::git &&
             !covers_absence(clause, condition);
    });
    if (!entry.unresolved && uncovered == entry.when.end()) return;
    const Clause* conflicting = gates.find_overlapping(entry, false, [&](const Clause& other) {
      return other.rule > clause.rule &&
             !(other.methods & clause.methods & api.allowed_methods).empty() &&
             other.rule->deciders != clause.rule->deciders;
    });
    if (conflicting == nullptr) return;
    const auto conflict_message =
        fmt::format("is refused as ambiguous, since rule {} (line {}) has other deciders",
                    conflicting->rule->index, conflicting->rule->at.line);
    if (entry.unresolved) {
      warnings_.add_message(
          entry.at, "a call that both this entry and a later rule cover " + conflict_message);
      return;
    }
    warnings_.add_message(
        entry.at, fmt::format("a call without {0} {1}; add an entry with {{field: {0}, present: "
                              "false}} to this rule or an earlier one",
                              escape_unprintable(uncovered->field.text), conflict_message));
  }

  yaml::Diagnostics& warnings_;
};

// Suggestions are not warnings, since many APIs have no such header.
std::string format_suggestions(const Policy& policy, const std::filesystem::path& file) {
  std::string lines;
  for (const auto& [name, api] : policy.apis) {
    const bool is_plain_http = api.protocol == Protocol::http || api.protocol == Protocol::graphql;
    const Methods methods = api.allowed_methods & Methods{Method::post, Method::patch};
    if (!is_plain_http || !api.idempotency_header.empty() ||
        Clauses(api, Clauses::Kind::gates).get_overlapping_methods({}, methods).empty()) {
      continue;
    }
    lines += fmt::format(
        "{}:{}:{}: note: if {} deduplicates requests by a header, name it in idempotency_header, "
        "so that a call with an unknown outcome is sent again safely\n",
        file.string(), api.at.line, api.at.column, name);
  }
  return lines;
}

}  // namespace

std::vector<yaml::Diagnostic> lint_policy(const Policy& policy, const yaml::Node& root,
                                          const std::filesystem::path& file) {
  yaml::Diagnostics warnings(file.string());
  check_scalar_types(root, warnings);
  std::map<std::string, Expected<OpenApi>> descriptions;
  for (const auto& [name, api] : policy.apis) {
    Linter linter(api, warnings);
    linter.check_allows();
    linter.check_denials();
    linter.check_gates();
    linter.check_headers();
    linter.check_websocket();
    lint_patterns(linter, warnings);
    lint_budgets(linter, warnings);
    linter.check_redacted_names();
    linter.check_redacted_placeholders();
    if (api.openapi.empty()) continue;
    const auto [known, added] = descriptions.try_emplace(api.openapi);
    Expected<OpenApi>& description = known->second;
    if (added) description = OpenApi::read_description(file.parent_path() / api.openapi);
    if (description) {
      linter.check_openapi_operations(*description);
    } else {
      warnings.add_message(api.at, fmt::format("the openapi file of {} is not used: {}", name,
                                               escape_unprintable(description.error().message)));
    }
  }
  return warnings.get_sorted();
}

std::string format_warnings(std::span<const yaml::Diagnostic> warnings) {
  std::string out;
  for (yaml::Diagnostic warning : warnings) {
    warning.message.insert(0, "warning: ");
    out += warning.format_line() + '\n';
  }
  return out;
}

void write_warnings(JsonWriter& json, std::span<const yaml::Diagnostic> warnings) {
  json.write_key("warnings").begin_array();
  for (const auto& [file, at, message] : warnings) {
    json.begin_object()
        .write_field("file", file)
        .write_field("line", at.line)
        .write_field("column", at.column);
    json.write_field("message", message).end_object();
  }
  json.end_array();
}

std::string format_report(const Policy& policy, const std::filesystem::path& file,
                          std::span<const yaml::Diagnostic> warnings, ReportFormat format) {
  if (format == ReportFormat::text) {
    return fmt::format("{}{}{} is valid: {}, {}\n", format_warnings(warnings),
                       format_suggestions(policy, file), file.string(),
                       format_count(policy.apis.size(), "API"),
                       format_count(warnings.size(), "warning"));
  }
  std::string out;
  JsonWriter json(out);
  write_warnings(json.begin_object().write_field("valid", true).write_field("hash", policy.hash),
                 warnings);
  json.end_object();
  return out + '\n';
}

}  // namespace holdpoint::policy
