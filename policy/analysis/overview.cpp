#include "policy/analysis/overview.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "policy/analysis/clauses.hpp"
#include "policy/base/json_writer.hpp"
#include "policy/base/printable.hpp"
#include "policy/model/describe.hpp"

namespace holdpoint::policy {
namespace {

struct Row {
  Methods methods;
  std::string operation;
  std::string_view id;
  std::string_view verdict;
  const Rule* rule = nullptr;
  int line = 0;  // of the entry that determines the verdict
};

class Table : ApiClauses {
 public:
  explicit Table(const Api& source_api) : ApiClauses(source_api) {
    for (const Clause& clause : denials.get_all()) add_rows(clause, clause.methods);
    for (const Clause& clause : gates.get_all()) {
      if (clause.is_whole_method()) continue;
      add_rows(clause,
               allows.get_overlapping_methods(*clause.entry, clause.methods & api.allowed_methods));
    }
    for (const Clause& clause : allows.get_all()) {
      if (!clause.entry->unresolved) add_rows(clause, clause.methods);
    }
    if (!api.allowed.empty() || api.allowed_methods != Methods::get_all()) {
      rows_.push_back({Methods::get_all(), "anything else", {}, "deny", nullptr, api.at.line});
    }
  }

  [[nodiscard]] const std::vector<Row>& get_rows() const { return rows_; }

 private:
  void add_rows(const Clause& clause, Methods methods) {
    const Entry& entry = *clause.entry;
    const auto operation = format_description(entry, Methods::get_all());
    Methods& listed = listed_[operation];
    const auto denied_by = denials.find_including(entry);
    const auto gated_by = gates.find_including(entry);
    const auto first_row = std::ssize(rows_);
    for (const Method method : ((methods & api.allowed_methods) - listed).to_vector()) {
      Row row{{method}, operation, entry.operation_id,
              "allow",  nullptr,   std::max(entry.at.line, api.at.line)};
      if (const Clause* denial = find_first_for_method(method, denied_by)) {
        row.verdict = "deny";
        row.line = denial->get_position().line;
      } else if (const Clause* gate = find_first_for_method(method, gated_by)) {
        row.verdict = "gate";
        row.rule = gate->rule;
        row.line = gate->get_position().line;
      }
      const auto same = std::find_if(rows_.begin() + first_row, rows_.end(), [&](const Row& other) {
        return other.verdict == row.verdict && other.rule == row.rule;
      });
      if (same == rows_.end()) {
        rows_.push_back(std::move(row));
      } else {
        same->methods = same->methods | row.methods;
      }
    }
    listed = listed | methods;
  }

  std::map<std::string, Methods> listed_;
  std::vector<Row> rows_;
};

std::string format_table(const Api& api) {
  using Cells = std::array<std::string, 5>;
  std::vector<Cells> lines = {{"METHODS", "OPERATION", "VERDICT", "LINE", "APPROVERS"}};
  const Table table(api);
  for (const Row& row : table.get_rows()) {
    lines.push_back(
        {row.methods == Methods::get_all() ? "any" : format_description(row.methods),
         row.operation + (row.id.empty() ? "" : " (" + escape_unprintable(row.id) + ")"),
         std::string(row.verdict), std::to_string(row.line),
         row.rule
             ? fmt::format("{} (rule {})", format_description(row.rule->deciders), row.rule->index)
             : ""});
  }
  std::array<std::size_t, 2> widths{};
  for (const Cells& cells : lines) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      widths[i] = std::min<std::size_t>(std::max(widths[i], cells[i].size()), 80);
    }
  }
  std::string out =
      fmt::format("{} ({}){}{}\n", api.name, to_string(api.protocol),
                  api.description.empty() ? "" : ": ", escape_unprintable(api.description));
  if (api.graphql_path)
    out += fmt::format("  GraphQL at {}\n", escape_unprintable(api.graphql_path->text));
  if (api.rewrite_urls) out += "  URLs in JSON responses are rewritten to point at the gateway\n";
  for (const auto& name : api.response_secrets)
    out += fmt::format("  {} is masked in responses\n", name);
  for (const Budget& budget : api.budgets)
    out += fmt::format("  Budget {}: {}\n", budget.name, format_description(budget));
  if (api.websocket) out += "  An allowed GET may open a WebSocket\n";
  for (const Cells& cells : lines) {
    out += fmt::format("  {:<{}}  {:<{}}  {:<7}  {:>5}{}{}\n", cells[0], widths[0], cells[1],
                       widths[1], cells[2], cells[3], cells[4].empty() ? "" : "  ", cells[4]);
  }
  for (const Rule& rule : api.rules) {
    for (const Lookup& lookup : rule.lookups) {
      out += fmt::format("  Rule {} looks up {}\n", rule.index,
                         escape_unprintable(describe_lookup(lookup)));
    }
  }
  return out;
}

void write_budgets(JsonWriter& json, const Api& api) {
  json.write_key("budgets").begin_array();
  for (const Budget& budget : api.budgets) {
    json.begin_object().write_field("name", budget.name).write_field("line", budget.rule.at.line);
    json.write_field_or_null("sum", budget.get_sum_text());
    json.write_key("max").write_raw(format_amount(budget.max));
    json.write_field("window_s", budget.window.count())
        .write_field("per", budget_scope_names.at(static_cast<std::size_t>(budget.per)));
    json.write_array_field("approvers", budget.rule.deciders.approvers).end_object();
  }
  json.end_array();
}

void write_table(JsonWriter& json, const Api& api) {
  json.begin_object()
      .write_field("name", api.name)
      .write_field("protocol", to_string(api.protocol));
  if (api.graphql_path) json.write_field("graphql_path", api.graphql_path->text);
  if (api.rewrite_urls) json.write_field("rewrite_urls", true);
  if (!api.response_secrets.empty())
    json.write_array_field("response_secrets", api.response_secrets);
  if (api.websocket) json.write_field("websocket", true);
  if (!api.budgets.empty()) write_budgets(json, api);
  json.write_key("operations").begin_array();
  const Table table(api);
  for (const Row& row : table.get_rows()) {
    json.begin_object()
        .write_array_field("methods", row.methods.get_names())
        .write_field("operation", row.operation);
    json.write_field_or_null("operation_id", row.id)
        .write_field("verdict", row.verdict)
        .write_field("line", row.line);
    if (const Rule* rule = row.rule) {
      json.write_field("rule", rule->index)
          .write_array_field("approvers", rule->deciders.approvers);
      json.write_field("quorum", rule->deciders.quorum);
      if (!rule->lookups.empty()) {
        json.write_array_field("lookups", rule->lookups | std::views::transform(describe_lookup));
      }
    }
    json.end_object();
  }
  json.end_array().end_object();
}

}  // namespace

std::string format_overview(const Policy& policy, std::string_view only_api, ReportFormat format) {
  std::string out;
  JsonWriter json(out);
  if (format == ReportFormat::json) json.begin_object().write_key("apis").begin_array();
  for (const auto& [name, api] : policy.apis) {
    if (!only_api.empty() && name != only_api) continue;
    if (format == ReportFormat::json) {
      write_table(json, api);
    } else {
      out += format_table(api) + '\n';
    }
  }
  std::vector<std::string_view> tunnels;
  for (const Tunnel& tunnel : policy.tunnels) {
    if (only_api.empty()) tunnels.push_back(tunnel.text);
  }
  if (format == ReportFormat::text) {
    if (!tunnels.empty())
      out += fmt::format("Tunnels, not inspected: {}\n\n", fmt::join(tunnels, ", "));
    return out + "The first row that fits a call applies.\n";
  }
  json.end_array();
  if (!tunnels.empty()) json.write_array_field("tunnels", tunnels);
  json.end_object();
  return out + '\n';
}

}  // namespace holdpoint::policy
