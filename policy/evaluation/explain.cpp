#include "policy/evaluation/explain.hpp"

#include <fmt/core.h>

#include "policy/base/json_writer.hpp"
#include "policy/base/printable.hpp"
#include "policy/match/lookup_plan.hpp"
#include "policy/model/describe.hpp"

namespace holdpoint::policy {
namespace {

void write_entry(JsonWriter& json, std::string_view key, const Entry* entry) {
  json.write_key(key);
  if (entry == nullptr) {
    json.write_null();
    return;
  }
  json.begin_object()
      .write_field("line", entry->at.line)
      .write_field("entry", format_description(*entry))
      .end_object();
}

void write_budget_matches(JsonWriter& json, const Verdict& verdict) {
  if (verdict.budgets.empty()) return;
  json.write_key("budgets").begin_array();
  for (const auto& [budget, amount] : verdict.budgets) {
    json.begin_object().write_field("name", budget->name).write_field("line", budget->rule.at.line);
    json.write_key("amount").write_raw(amount ? format_amount(*amount) : "null");
    json.write_key("max").write_raw(format_amount(budget->max)).end_object();
  }
  json.end_array();
}

void write_lookup_requests(JsonWriter& json, const LookupPlan& plan) {
  json.write_key("lookups").begin_array();
  for (const LookupRequest& request : plan.requests) {
    json.begin_object()
        .write_field("name", request.lookup->name)
        .write_field("path", request.redacted_target);
    json.write_field_or_null("problem", request.problem).write_key("must_not_change").begin_array();
    for (const auto& field : request.lookup->fields) {
      if (field.must_not_change) json.write_value(field.path.text);
    }
    json.end_array().end_object();
  }
  json.end_array();
}

std::string describe_lookup_request(const LookupRequest& request) {
  Lookup resolved = *request.lookup;
  resolved.path.text = request.redacted_target;
  if (request.state == LookupRequest::State::ready) return describe_lookup(resolved);
  return fmt::format("{}: {}, because {}", resolved.name,
                     request.state == LookupRequest::State::skipped ? "skipped" : "fails",
                     request.problem);
}

std::string format_explanation_json(const Verdict& verdict) {
  std::string out;
  JsonWriter json(out);
  json.begin_object().write_field("verdict", to_string(verdict.kind));
  if (const Rule* rule = verdict.rule) {
    json.write_field("rule", rule->index).write_field("rule_line", rule->at.line);
    json.write_array_field("approvers", rule->deciders.approvers)
        .write_field("quorum", rule->deciders.quorum);
    json.write_field("timeout_s", rule->timeout.count())
        .write_field_or_null("summary", verdict.summary);
    if (verdict.lookups) write_lookup_requests(json, *verdict.lookups);
  } else {
    json.write_key("rule").write_null();
    if (verdict.denial_line != 0) json.write_field("rule_line", verdict.denial_line);
    if (!verdict.condition_failure.empty()) {
      json.write_field("condition_failure", verdict.condition_failure);
    }
  }
  json.write_field("reason", describe_reason(verdict))
      .write_field_or_null("operation_id", verdict.operation_id);
  write_entry(json, "allowed_by", verdict.allowed_by);
  write_entry(json, "covered_by", verdict.covered_by);
  write_budget_matches(json, verdict);
  json.write_field("unsure", verdict.is_indeterminate).end_object();
  return out + '\n';
}

}  // namespace

std::string describe_reason(const Verdict& verdict) {
  if (!verdict.reason.empty()) return verdict.reason;
  if (verdict.attributes.git && verdict.attributes.git->is_preliminary) {
    return "the request is allowed, and gates apply to the fetch or push that follows it";
  }
  if (const Rule* rule = verdict.rule) {
    const auto start = fmt::format("approval rule {} (line {}) gates", rule->index, rule->at.line);
    const Entry* entry = verdict.covered_by;
    if (entry == nullptr) return fmt::format("{} every {}", start, to_string(verdict.method));
    return fmt::format(
        "{} {} (line {}){}", start, describe_target(*entry), entry->at.line,
        verdict.is_indeterminate ? fmt::format(", and {}", describe_indeterminacy(*entry)) : "");
  }
  if (const Entry* entry = verdict.allowed_by) {
    return fmt::format("allowed_operations has {} (line {}), and no rule gates it",
                       describe_target(*entry), entry->at.line);
  }
  return verdict.attributes.needs_no_allow_entry
             ? "this part of an MCP session needs no allow entry, and no rule gates it"
             : "the method is allowed, there is no allow-list, and no rule gates it";
}

std::string explain_verdict(const Verdict& verdict, ReportFormat format) {
  if (format == ReportFormat::json) return format_explanation_json(verdict);
  auto out = fmt::format("{}: {}\n", to_string(verdict.kind),
                         escape_unprintable(describe_reason(verdict)));
  const auto append_row = [&](std::string_view label, std::string_view text) {
    if (!text.empty()) out += fmt::format("  {:<12}{}\n", label, escape_unprintable(text));
  };
  const auto append_entry_row = [&](std::string_view label, const Entry* entry) {
    if (entry != nullptr)
      append_row(label, fmt::format("line {}: {}", entry->at.line, format_description(*entry)));
  };
  append_row("operation", verdict.operation_id);
  append_entry_row("allowed by", verdict.allowed_by);
  append_entry_row(verdict.cause == Verdict::Cause::denied ? "denied by" : "gated by",
                   verdict.covered_by);
  if (const Rule* rule = verdict.rule) {
    append_row("approvers", format_description(rule->deciders));
    append_row("expires", fmt::format("after {} s", rule->timeout.count()));
    append_row("summary", verdict.summary);
  }
  if (verdict.lookups) {
    for (const auto& request : verdict.lookups->requests)
      append_row("lookup", describe_lookup_request(request));
  }
  for (const auto& [budget, amount] : verdict.budgets) {
    append_row("budget", fmt::format("{} (line {}): {}", budget->name, budget->rule.at.line,
                                     format_description(*budget)));
    append_row("amount", amount ? format_amount(*amount)
                                : "missing, negative or unreadable, which exceeds the budget");
  }
  return out;
}

}  // namespace holdpoint::policy
