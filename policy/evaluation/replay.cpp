#include "policy/evaluation/replay.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "policy/base/json_writer.hpp"
#include "policy/base/printable.hpp"
#include "policy/evaluation/explain.hpp"
#include "policy/model/describe.hpp"

namespace holdpoint::policy {
namespace {

using Groups = std::map<Replay::Group, std::int64_t>;

std::string format_verdict(std::string_view verdict, std::string_view deciders) {
  return deciders.empty() ? std::string(verdict) : fmt::format("{} ({})", verdict, deciders);
}

std::int64_t count_calls(const Groups& groups) {
  std::int64_t calls = 0;
  for (const auto& group : groups) calls += group.second;
  return calls;
}

std::string list_groups(std::string_view title, const Groups& groups, std::string_view label) {
  if (groups.empty()) return {};
  std::string out = fmt::format("{}\n", title);
  for (const auto& [call, count] : groups) {
    const auto& name = call.tool.empty() ? call.rpc_method : call.tool;
    out += escape_unprintable(fmt::format("{:>7}  {} {} {}{}{}: was {}, {} {}{}{}", count, call.api,
                                          call.method, call.path, name.empty() ? "" : " ", name,
                                          call.was, label, call.now,
                                          call.reason.empty() ? "" : ": ", call.reason));
    out += '\n';
  }
  return out;
}

void write_groups(JsonWriter& json, const Groups& groups, std::string_view label) {
  json.begin_array();
  for (const auto& [call, count] : groups) {
    json.begin_object()
        .write_field("calls", count)
        .write_field("api", call.api)
        .write_field("method", call.method);
    json.write_field("path", call.path).write_field_or_null("rpc_method", call.rpc_method);
    json.write_field_or_null("tool", call.tool)
        .write_field("was", call.was)
        .write_field(label, call.now);
    json.write_field_or_null("reason", call.reason).end_object();
  }
  json.end_array();
}

// Whether the call was gated by the approvers of a budget that still covers it.
bool is_logged_excess(const Policy& policy, const LoggedCall& call) {
  const Verdict verdict = reevaluate_call(policy, call).verdict;
  return std::ranges::any_of(verdict.budgets, [&](const BudgetMatch& match) {
    return match.budget->has_approvers() &&
           format_description(match.budget->rule.deciders) == call.deciders;
  });
}

}  // namespace

Expected<Replay> Replay::replay_log(const Policy& policy, const std::filesystem::path& log) {
  Replay replay;
  // A verdict does not depend on a budget's `sum`, so the log need not have that field.
  Policy without_budgets = policy;
  for (auto& [name, api] : without_budgets.apis) api.budgets.clear();
  const auto totals = read_call_log(log, [&](const LoggedCall& call) {
    const auto [verdict, needs] = reevaluate_call(without_budgets, call);
    // Compare approvers, since a rule's index changes when another rule is inserted.
    const auto deciders = verdict.rule != nullptr ? format_description(verdict.rule->deciders) : "";
    const bool same_deciders = call.deciders.empty() || call.deciders == deciders;
    const bool is_excess = call.verdict == "gate" && verdict.kind == Verdict::Kind::allow &&
                           is_logged_excess(policy, call);
    if (needs.empty() &&
        (is_excess || (to_string(verdict.kind) == call.verdict && same_deciders))) {
      ++replay.unchanged;
      return;
    }
    Group group{call.api,          call.method, call.path,
                call.rpc_method,   call.tool,   format_verdict(call.verdict, call.deciders),
                std::string(needs)};
    if (needs.empty()) {
      group.now = format_verdict(to_string(verdict.kind), deciders);
      group.reason = describe_reason(verdict);
    }
    ++(needs.empty() ? replay.changed : replay.undecided)[group];
  });
  if (!totals) return std::unexpected(totals.error());
  replay.totals = *totals;
  return replay;
}

std::string format_report(const Replay& replay, ReportFormat format) {
  if (format == ReportFormat::text) {
    const auto warning = replay.totals.format_warning();
    return list_groups("Judged differently:", replay.changed, "now") +
           list_groups("Cannot be judged from the log:", replay.undecided, "needs its") +
           (warning.empty() ? "" : "warning: " + warning + '\n') +
           fmt::format("{}: {} the same, {} different, {} cannot be judged\n",
                       format_count(replay.totals.evaluated, "call"), replay.unchanged,
                       count_calls(replay.changed), count_calls(replay.undecided));
  }
  std::string out;
  JsonWriter json(out);
  json.begin_object()
      .write_field("calls", replay.totals.evaluated)
      .write_field("unchanged", replay.unchanged);
  write_groups(json.write_key("changed"), replay.changed, "now");
  write_groups(json.write_key("undecided"), replay.undecided, "needs");
  json.write_field("unreadable_lines", replay.totals.unreadable).end_object();
  return out + '\n';
}

}  // namespace holdpoint::policy
