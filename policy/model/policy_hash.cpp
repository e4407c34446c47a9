#include "policy/model/policy_hash.hpp"

#include <fmt/format.h>

#include <set>

#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::policy {
namespace {

template <class Part>
std::set<std::string> to_canonical_texts(const std::vector<Part>& parts) {
  std::set<std::string> texts;
  for (const Part& part : parts) texts.insert(to_canonical_text(part));
  return texts;
}

std::string format_setting(const std::optional<Summary>& summary) {
  return summary ? summary->text : "";
}

std::string format_setting(const std::optional<std::int64_t>& count) {
  return count ? std::to_string(*count) : "";
}

std::string compute_hash(const Rule& rule) {
  const ApproverSpec& deciders = rule.deciders;
  const StandingLimits standing = deciders.standing.value_or(StandingLimits{});
  std::string text;
  JsonWriter(text)
      .write_array_field("methods", rule.methods.add_implied_head().get_names())
      .write_array_field("operations", to_canonical_texts(rule.operations))
      .write_array_field("approvers", deciders.approvers)
      .write_array_field("relayers", deciders.relayers)
      .write_field("quorum", deciders.quorum)
      .write_field("max_uses", standing.max_uses)
      .write_field("max_s", standing.max_time.count())
      .write_field("timeout_s", rule.timeout.count())
      .write_field("priority", static_cast<int>(rule.priority))
      .write_field("summary", format_setting(rule.summary));
  for (const Lookup& lookup : rule.lookups) JsonWriter(text).write_value(describe_lookup(lookup));
  return to_hex(compute_sha256(text));
}

std::string compute_hash(const Api& api) {
  std::string text;
  JsonWriter json(text);
  bool is_hashed_when_unset = true;
  for (auto& [key, value] : list_settings(api)) {
    if (key == "timeouts_ms.connect") value = std::to_string(api.hashed_timeouts.connect.count());
    if (key == "timeouts_ms.read") value = std::to_string(api.hashed_timeouts.read.count());
    if (is_hashed_when_unset || !value.empty()) json.write_field(key, value);
    if (key == "hold_s") is_hashed_when_unset = false;
  }
  json.write_array_field("methods", api.allowed_methods.get_names())
      .write_array_field("allowed", to_canonical_texts(api.allowed))
      .write_array_field("denied", to_canonical_texts(api.denied));
  for (const Rule& rule : api.rules) json.write_value(rule.hash);
  if (!api.budgets.empty()) json.write_array_field("budgets", to_canonical_texts(api.budgets));
  return to_hex(compute_sha256(text));
}

}  // namespace

std::string to_canonical_text(const Operand& operand) {
  const bool is_number = operand.type == Operand::Type::number;
  return fmt::format("{}:{}", static_cast<int>(operand.type),
                     is_number ? operand.number->to_canonical_text() : operand.text);
}

std::string to_canonical_text(const Condition& condition) {
  const auto operands = to_canonical_texts(condition.operands);
  std::string text;
  JsonWriter(text)
      .write_value(condition.field.text)
      .write_key(Condition::test_names[static_cast<std::size_t>(condition.test)])
      .write_array(operands);
  return text;
}

std::string to_canonical_text(const Entry& entry) {
  if (!entry.canonical_text.empty()) return entry.canonical_text;
  std::string text;
  JsonWriter json(text);
  json.write_value(entry.operation_id)
      .write_value(entry.unresolved)
      .write_array_field("methods", entry.methods.get_names());
  if (const auto& path = entry.path) {
    std::string generic_path = build_generic_path(path->strict);
    if (const auto offset = generic_path.find(multi_segment_marker); offset != std::string::npos) {
      generic_path.replace(offset, multi_segment_marker.size(), "**");
    }
    json.write_field("path", generic_path).write_array_field("names", path->names);
    if (!path->multi_segment_name.empty()) json.write_field("multi", path->multi_segment_name);
  }
  if (const auto& git = entry.git) {
    json.write_field("git", git->actions.to_string()).write_value(git->ref);
  }
  json.write_value(entry.rpc_method)
      .write_value(static_cast<int>(entry.a2a_operation))
      .write_value(entry.tool);
  if (const auto& graphql = entry.graphql) {
    json.write_field(graphql->field, graphql->type ? static_cast<int>(*graphql->type) : -1);
  }
  json.write_array_field("when", to_canonical_texts(entry.when))
      .write_value(format_setting(entry.summary));
  return text;
}

std::string to_canonical_text(const Budget& budget) {
  std::string text;
  JsonWriter(text)
      .write_field(budget.name, budget.rule.hash)
      .write_field("sum", budget.get_sum_text())
      .write_field("max", budget.max)
      .write_field("window_s", budget.window.count())
      .write_field("per", static_cast<int>(budget.per))
      .write_field("reconciled_restore", budget.reconciled_restore);
  return text;
}

std::vector<Setting> list_settings(const Api& api) {
  const auto format_flag = [](bool set) { return set ? "true" : ""; };
  const auto& pages = api.pagination;
  const auto& redacted_names = api.redact.get_names();
  return {
      {"base_url_env", api.base_url_env},
      {"auth", api.auth.to_canonical_text()},
      {"allow_http", format_flag(api.allow_http)},
      {"encoded_slashes", format_flag(api.encoded_slashes)},
      {"idempotency_header", api.idempotency_header},
      {"requester_header", api.requester_header},
      {"protocol", std::string(to_string(api.protocol))},
      {"a2a.path", api.a2a_path},
      {"timeouts_ms.connect", std::to_string(api.timeouts.connect.count())},
      {"timeouts_ms.read", std::to_string(api.timeouts.read.count())},
      {"pagination.page_size_param", pages ? pages->page_size_param : ""},
      {"pagination.max_page_size", pages ? std::to_string(pages->max_page_size) : ""},
      {"limits.max_calls_per_run", format_setting(api.limits.max_calls_per_run)},
      {"limits.rate_per_minute", format_setting(api.limits.rate_per_minute)},
      {"limits.max_response_bytes", format_setting(api.limits.max_response_bytes)},
      {"redact",
       fmt::format("{}", fmt::join(std::set(redacted_names.begin(), redacted_names.end()), ", "))},
      {"revision", api.revision},
      {"hold_s", api.hold ? std::to_string(api.hold->count()) : ""},
      {"base_url", api.base_url},
      {"allow_semicolons", format_flag(api.allow_semicolons)},
      {"graphql.path", api.graphql_path ? api.graphql_path->text : ""},
      {"websocket", format_flag(api.websocket)},
      {"response_secrets", fmt::format("{}", fmt::join(api.response_secrets, ", "))},
      {"rewrite_urls", format_flag(api.rewrite_urls)},
      {"limits.max_concurrent_sends", format_setting(api.limits.max_concurrent_sends)},
  };
}

void compute_policy_hashes(Policy& policy) {
  std::string all;
  for (auto& [name, api] : policy.apis) {
    for (Rule& rule : api.rules) rule.hash = compute_hash(rule);
    for (Budget& budget : api.budgets) budget.rule.hash = compute_hash(budget.rule);
    api.hash = compute_hash(api);
    all += name + ' ' + api.hash + '\n';
  }
  std::set<std::string_view> tunnels;
  for (const Tunnel& tunnel : policy.tunnels) tunnels.insert(tunnel.text);
  if (!tunnels.empty()) all += fmt::format("tunnels: {}\n", fmt::join(tunnels, " "));
  policy.hash = to_hex(compute_sha256(all));
}

}  // namespace holdpoint::policy
