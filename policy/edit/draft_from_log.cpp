#include <fmt/format.h>
#include <re2/re2.h>

#include <map>

#include "policy/base/printable.hpp"
#include "policy/base/report.hpp"
#include "policy/edit/draft.hpp"
#include "policy/evaluation/call_log.hpp"
#include "policy/load/value_readers.hpp"
#include "policy/yaml/node.hpp"

namespace holdpoint::policy {
namespace {

struct RequiredAccess {
  Methods methods;
  std::map<std::string, std::int64_t> entries;  // entry text to call count
};

// Replaces segments that look like ids (numbers, UUIDs, hashes, ch_3MtwBw) with placeholders.
std::string replace_ids_with_placeholders(std::string_view path) {
  static const RE2 identifier(
      "[0-9]+|[0-9a-fA-F-]{16,}|[A-Za-z]{1,8}[_-][A-Za-z0-9]*[0-9][A-Za-z0-9]*");
  std::string text;
  int count = 0;
  for (auto rest = strip_trailing_slash(path); !rest.empty();) {
    std::string segment(pop_segment(rest));
    if (RE2::FullMatch(segment, identifier) || !PathTemplate::parse('/' + segment) ||
        segment.find_first_of("*{") != segment.npos ||
        !describe_foreign_syntax('/' + segment).empty()) {
      segment = ++count == 1 ? "{id}" : fmt::format("{{id{}}}", count);
    }
    text += '/' + segment;
  }
  return text.empty() ? "/" : text;
}

// Returns nullopt if the call's tool or RPC method is not valid in an entry.
std::optional<std::string> format_allow_entry(const LoggedCall& call,
                                              const ProtocolAttributes& attributes) {
  // A * that the caller chose would become a wildcard.
  static const RE2 tool_name("[!-)+-~]{1,128}");
  if (attributes.rpc_method.contains('*')) return std::nullopt;
  if (!call.tool.empty()) {
    if (!RE2::FullMatch(call.tool, tool_name)) return std::nullopt;
    return fmt::format("{{tool: {}}}", yaml::to_scalar(call.tool));
  }
  if (!attributes.rpc_method.empty()) {
    if (!RE2::FullMatch(attributes.rpc_method, get_rpc_method_syntax())) return std::nullopt;
    return fmt::format("{{{}: {}}}",
                       attributes.protocol == Protocol::aws ? "aws_operation" : "rpc_method",
                       yaml::to_scalar(attributes.rpc_method));
  }
  return fmt::format("{{methods: [{}], path: {}}}", call.method,
                     yaml::to_scalar(replace_ids_with_placeholders(call.path)));
}

std::string format_required_access(const Policy& policy,
                                   const std::map<std::string, RequiredAccess>& required_by_api) {
  if (required_by_api.empty()) return "# No denied call in the log needs a new entry or method.\n";
  std::string out =
      "# To merge into the policy. An agent chose these calls: keep only what it should "
      "do.\napis:\n";
  for (const auto& [name, required] : required_by_api) {
    out += fmt::format("  {}:\n", name);
    const Methods allowed = policy.find_api(name)->allowed_methods;
    if (!allowed.contains_all(required.methods)) {
      out += fmt::format("    allowed_methods: [{}]  # adds {}\n",
                         fmt::join((allowed | required.methods).get_names(), ", "),
                         fmt::join((required.methods - allowed).get_names(), ", "));
    }
    if (!required.entries.empty()) out += "    allowed_operations:\n";
    for (const auto& [entry, calls] : required.entries) {
      out += fmt::format("      - {}  # {}\n", entry, format_count(calls, "call"));
    }
  }
  return out;
}

}  // namespace

Expected<std::string> draft_from_log(const Policy& policy, const std::filesystem::path& log) {
  // With every method allowed, the verdict shows whether the call also needs an entry.
  Policy any_method = policy;
  for (auto& [name, api] : any_method.apis) api.allowed_methods = Methods::get_all();
  std::map<std::string, RequiredAccess> required_by_api;
  std::map<std::string, std::int64_t> omitted;
  const auto totals = read_call_log(log, [&](const LoggedCall& call) {
    if (call.verdict != "deny") return;
    const auto [verdict, missing] = reevaluate_call(any_method, call);
    const bool unlisted = verdict.cause == Verdict::Cause::not_allowed;
    if (verdict.kind == Verdict::Kind::deny && !unlisted) {
      ++omitted[missing.empty() ? verdict.reason : fmt::format("the log lacks its {}", missing)];
      return;
    }
    const auto entry = unlisted ? format_allow_entry(call, verdict.attributes) : std::nullopt;
    const Method method = *parse_method(call.method);
    if (unlisted &&
        (!entry || verdict.tested.body || verdict.tested.query || verdict.tested.headers)) {
      ++omitted[entry ? verdict.reason : "its tool or method has a name that no entry can hold"];
    } else if (entry || !policy.find_api(call.api)->allowed_methods.contains(method)) {
      RequiredAccess& required = required_by_api[call.api];
      required.methods = required.methods | Methods{method};
      if (entry) ++required.entries[*entry];
    }
  });
  if (!totals) return std::unexpected(totals.error());
  std::string out = format_required_access(policy, required_by_api);
  for (const auto& [reason, calls] : omitted) {
    out += fmt::format("# Left out, {}: {}\n", format_count(calls, "call"),
                       escape_unprintable(reason));
  }
  return totals->unreadable > 0 ? out + "# Warning: " + totals->format_warning() + '\n' : out;
}

}  // namespace holdpoint::policy
