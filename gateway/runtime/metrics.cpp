#include "gateway/runtime/metrics.hpp"
#include "gateway/pipeline/shadow_policy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <vector>

#include "approval/access.hpp"
#include "approval/event_types.hpp"
#include "gateway/approvals/index_keys.hpp"
#include "gateway/telemetry/tracer.hpp"

namespace holdpoint::runtime {
namespace {

using upstream::CallMetrics;

// One metric: its description, then its samples.
class MetricFamily {
 public:
  MetricFamily(std::string_view name, std::string_view type, std::string_view help)
      : name_(name),
        text_(fmt::format("# HELP holdpoint_{0} {1}\n# TYPE holdpoint_{0} {2}\n", name, help,
                          type)) {}

  template <class Number>
  MetricFamily& add_sample(Number value, std::string_view labels = {},
                           std::string_view suffix = {}) {
    const bool bare = labels.empty();
    text_ += fmt::format("holdpoint_{}{}{}{}{} {}\n", name_, suffix, bare ? "" : "{", labels,
                         bare ? "" : "}", static_cast<double>(value));
    return *this;
  }
  [[nodiscard]] const std::string& get_text() const { return text_; }

 private:
  std::string_view name_;
  std::string text_;
};

double to_seconds(std::int64_t microseconds) { return static_cast<double>(microseconds) / 1e6; }

// Accounts are not labels, since their number has no bound.
std::string render_budget_metrics(const std::vector<approval::BudgetReport>& reports) {
  std::map<std::string, approval::Amount> min_remaining;  // by labels
  MetricFamily limits("budget_max", "gauge", "The limit of each account of a budget.");
  const auto to_number = [](approval::Amount amount) {
    return static_cast<double>(amount) / policy::amount_unit;
  };
  for (const auto& report : reports) {
    const auto remaining = report.balance.get_remaining(report.limit);
    const auto [entry, is_new] = min_remaining.try_emplace(
        fmt::format(R"(api="{}",budget="{}")", report.api, report.limit.name), remaining);
    entry->second = std::min(entry->second, remaining);
    if (is_new) limits.add_sample(to_number(report.limit.max), entry->first);
  }
  MetricFamily balances("budget_remaining", "gauge",
                        "The least that remains in any account of a budget.");
  for (const auto& [labels, amount] : min_remaining) {
    balances.add_sample(to_number(amount), labels);
  }
  return limits.get_text() + balances.get_text();
}

std::string render_call_metrics(const HealthEndpoints& health_endpoints,
                                const Deployment& deployment) {
  MetricFamily calls("calls_total", "counter", "Calls answered, by API and verdict.");
  MetricFamily durations(
      "call_duration_seconds", "histogram",
      "Time from a call's headers to the end of its response, any hold included.");
  MetricFamily failures("upstream_failures_total", "counter",
                        "Allowed calls that got no complete response.");
  const auto add = [&](std::string_view api, const CallMetrics& meter) {
    for (std::size_t verdict = 0; verdict < CallMetrics::verdicts.size(); ++verdict) {
      const auto counts = meter.get_histogram(verdict);
      const auto labels =
          fmt::format(R"(api="{}",verdict="{}")", api, CallMetrics::verdicts.at(verdict));
      const auto total = std::reduce(counts.calls.begin(), counts.calls.end());
      calls.add_sample(total, labels);
      if (verdict == 0)
        failures.add_sample(counts.upstream_failures, fmt::format(R"(api="{}")", api));
      std::int64_t cumulative_count = 0;
      for (std::size_t i = 0; i < CallMetrics::bounds_us.size(); ++i) {
        cumulative_count += counts.calls.at(i);
        const auto bound = to_seconds(CallMetrics::bounds_us.at(i));
        durations.add_sample(cumulative_count, fmt::format(R"({},le="{}")", labels, bound),
                             "_bucket");
      }
      durations.add_sample(total, labels + R"(,le="+Inf")", "_bucket")
          .add_sample(to_seconds(counts.total_us), labels, "_sum")
          .add_sample(total, labels, "_count");
    }
  };
  for (const auto& [name, upstream] : deployment.upstreams) add(name, *upstream.metrics);
  add("(unknown)", health_endpoints.proxy.get_unrouted_metrics());
  return calls.get_text() + durations.get_text() + failures.get_text();
}

// Returns nullopt if the ledger is unavailable.
Task<std::optional<std::int64_t>> count_unknown_outcomes(ledger::Ledger& ledger,
                                                         const config::Config& config) {
  using Keys = approvals::IndexKeyBuilder;
  // A row that format 1 wrote has no counter, and is found only through its tenant's index.
  ledger::Query query{.limit = 1000,
                      .filter = [](const ledger::Row& row) { return row.counters.empty(); }};
  std::set<std::string> tenants{std::string()};
  for (const auto& key : config.keys) tenants.insert(key.tenant);
  for (const std::string& tenant : tenants) {
    const auto auditor = approval::make_tenant_auditor(tenant);
    query.indexes.push_back(Keys::get_index_name(
        Keys::IndexKind::unknown, approval::get_reader_visibility_scopes(auditor).front()));
  }
  const auto count = co_await await_method<Expected<std::int64_t>>(
      ledger, &ledger::Ledger::read_counter, std::string(Keys::unknown_counter));
  if (!count) co_return std::nullopt;
  const auto uncounted = co_await await_method<Expected<ledger::Page>>(
      ledger, &ledger::Ledger::scan_index, std::move(query));
  if (!uncounted) co_return std::nullopt;
  co_return *count + std::ssize(uncounted->rows);
}

std::string render_shadow_metrics() {
  using Shadow = pipeline::ShadowEvaluation;
  MetricFamily differences("shadow_differences_total", "counter",
                           "Calls for which shadow_policy has another verdict or other deciders.");
  for (std::size_t live = 0; live < Shadow::unknown_index; ++live) {
    for (std::size_t shadow = 0; shadow <= Shadow::unknown_index; ++shadow) {
      if (live == shadow && Shadow::get_verdict_name(live) != "gate") continue;
      differences.add_sample(
          Shadow::get_difference_count(live, shadow),
          fmt::format(R"(verdict="{}",shadow_verdict="{}")", Shadow::get_verdict_name(live),
                      Shadow::get_verdict_name(shadow)));
    }
  }
  return differences.get_text();
}

}  // namespace

Task<std::string> render_metrics(const HealthEndpoints& health_endpoints,
                                 const Deployment& deployment) {
  approvals::ApprovalService& service = health_endpoints.approval_service;
  const auto backlog = co_await run_on(service.get_executor(), service.get_backlog());
  auto statistics = co_await run_on(service.get_executor(), service.get_statistics());
  std::optional<std::int64_t> unknown_count;
  if (backlog) {
    unknown_count = co_await count_unknown_outcomes(health_endpoints.ledger, deployment.config);
  }

  std::string text = render_call_metrics(health_endpoints, deployment);
  const auto add = [&](std::string_view name, std::string_view help, auto value) {
    text += MetricFamily(name, name.ends_with("_total") ? "counter" : "gauge", help)
                .add_sample(value)
                .get_text();
  };
  MetricFamily events("approval_events_total", "counter",
                      "Audit events that this process committed.");
  // Exported from 0, since increase() does not see the increment that creates a series.
  for (const auto type : approval::audit_event_types) {
    statistics.event_counts.try_emplace(std::string(type));
  }
  for (const auto& [event, count] : statistics.event_counts) {
    events.add_sample(count, fmt::format(R"(event="{}")", event));
  }
  text += events.get_text();
  if (backlog) {
    add("approvals_pending", "Approvals that wait for a decision, on all replicas.",
        backlog->pending);
    add("approvals_oldest_pending_age_seconds",
        "The longest wait among the 1,000 that expire next.",
        std::chrono::duration<double>(backlog->oldest).count());
  }
  if (unknown_count) {
    add("approvals_unknown", "Unknown outcomes that nobody has resolved, on all replicas.",
        *unknown_count);
  }
  if (backlog) {
    const auto budgets = co_await run_on(service.get_executor(), service.list_budgets({}));
    if (budgets && !budgets->empty()) text += render_budget_metrics(*budgets);
  }
  const auto health = health_endpoints.ledger.get_health();
  add("ledger_up", "Whether the ledger takes commits.", health.available);
  add("ledger_commits_total", "Commits, each of a group of changes.", health.commit_count);
  add("ledger_changes_total", "Changes in those commits.", health.transaction_count);
  add("ledger_damaged_reads_total", "Reads that found an edited row.", health.corrupt_read_count);
  add("connections", "Open client connections.", health_endpoints.connections());
  add("reloads_total", "Reloads that took effect.", health_endpoints.reloads.load());
  add("reload_failures_total", "Reloads that were refused.",
      health_endpoints.failed_reloads.load());
  add("last_reload_failed", "Whether the files on disk were refused.",
      health_endpoints.last_reload_failed.load());
  text += render_shadow_metrics();
  add("shadow_policy_failed", "Whether the shadow_policy file was refused.",
      !deployment.shadow_error.empty());
  add("call_log_dropped_lines_total", "Lines that the call log lost.",
      health_endpoints.call_log.get_dropped_line_count());
  const telemetry::Tracer* const tracer = telemetry::Tracer::get_active();
  add("trace_exported_spans_total", "Spans that the collector accepted.",
      tracer != nullptr ? tracer->exported_count.load() : 0);
  add("trace_dropped_spans_total", "Spans lost to a full queue or a failed export.",
      tracer != nullptr ? tracer->dropped_count.load() : 0);
  co_return text;
}

}  // namespace holdpoint::runtime
