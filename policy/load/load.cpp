#include "policy/load/load.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "policy/base/printable.hpp"
#include "policy/base/web_url.hpp"
#include "policy/load/readers.hpp"
#include "policy/load/resolve.hpp"
#include "policy/match/api_index.hpp"
#include "policy/match/base_url.hpp"
#include "policy/model/entries.hpp"
#include "policy/model/glob.hpp"
#include "policy/model/policy_hash.hpp"
#include "policy/protocols/a2a.hpp"
#include "policy/yaml/parse.hpp"

namespace holdpoint::policy {
namespace {

bool can_send_approval(const Api& api) {
  const auto allows_approval = [](const Entry& entry) {
    return entry.methods.contains(Method::post) && entry.a2a_operation != A2aDecision::reject &&
           (entry.rpc_method.empty() || matches_glob(entry.rpc_method, "SendMessage") ||
            matches_glob(entry.rpc_method, "SendStreamingMessage"));
  };
  return api.protocol == Protocol::a2a && api.allowed_methods.contains(Method::post) &&
         (api.allowed.empty() || std::ranges::any_of(api.allowed, allows_approval));
}

bool restricts_approvals(const Api& api) {
  const auto is_approve_entry = [](const Entry& entry) {
    return entry.a2a_operation == A2aDecision::approve && entry.methods.contains(Method::post);
  };
  return std::ranges::any_of(api.denied, is_approve_entry) ||
         std::ranges::any_of(api.rules, [&](const Rule& rule) {
           return rule.methods.contains(Method::post) ||
                  std::ranges::any_of(rule.operations, is_approve_entry);
         });
}

// Calls are translated before they are compared, so a denial of Tasks/Cancel must be too.
void translate_a2a_names(Api& api) {
  for_each_list(api, [&](std::vector<Entry>& entries) {
    if (&entries == &api.allowed) return;
    for (Entry& entry : entries) {
      if (const auto name = get_a2a_current_name(entry.rpc_method); !name.empty())
        entry.rpc_method = name;
      entry.implied_rpc_methods = find_implied_a2a_methods(entry.rpc_method);
    }
  });
}

// `entry` is null for a field in a rule's summary.
void check_field(const Api& api, const CallField& field, yaml::Position position,
                 const Entry* entry, yaml::Diagnostics& diagnostics) {
  using Source = CallField::Source;
  if (entry != nullptr && entry->unresolved) return;
  const auto report_missing = [&](std::string_view requirement) {
    diagnostics.add_message(position, fmt::format("{} needs {}", field.text, requirement));
  };
  if (field.source == Source::path && entry != nullptr &&
      !(entry->path && std::ranges::contains(entry->path->names, field.name))) {
    report_missing(fmt::format("{{{}}} in this entry's path", field.name));
  }
  const bool has_graphql = api.protocol == Protocol::graphql || api.graphql_path;
  if (field.source == Source::graphql && (entry != nullptr ? !entry->graphql : !has_graphql)) {
    report_missing("an entry with the key graphql");
  }
  if (field.source == Source::git &&
      (entry != nullptr ? !entry->git : api.protocol != Protocol::git)) {
    report_missing("an entry with the key git");
  }
}

// A summary may use only the lookups of its own rule, and a lookup only the placeholders of it.
void check_lookup_references(const Api& api, yaml::Diagnostics& diagnostics) {
  const auto check_summary = [&](const auto& owner, const std::vector<Lookup>& lookups) {
    for_each_field(owner.summary, [&](const CallField& field) {
      if (!field.is_lookup() || std::ranges::contains(lookups, field.name, &Lookup::name)) return;
      diagnostics.add_message(
          owner.at, fmt::format("{} needs a lookup named {} in the same approval rule", field.text,
                                quote_text(field.name)));
    });
  };
  for (const Entry& entry : api.allowed) check_summary(entry, {});
  for (const Entry& entry : api.denied) check_summary(entry, {});
  for (const Budget& budget : api.budgets) {
    check_summary(budget.rule, {});
    for (const Entry& entry : budget.rule.operations) check_summary(entry, {});
  }
  for (const Rule& rule : api.rules) {
    check_summary(rule, rule.lookups);
    for (const Entry& entry : rule.operations) check_summary(entry, rule.lookups);
    for (const Lookup& lookup : rule.lookups) {
      for (const auto& part : lookup.path.parts) {
        if (!part.field || part.field->source != CallField::Source::path) continue;
        const auto has_placeholder = [&](const Entry& entry) {
          return entry.unresolved ||
                 (entry.path && std::ranges::contains(entry.path->names, part.field->name));
        };
        if (std::ranges::any_of(rule.operations, has_placeholder) ||
            std::ranges::any_of(api.allowed, has_placeholder))
          continue;
        diagnostics.add_message(lookup.at, fmt::format("{} needs {{{}}} in a path of this rule",
                                                       part.field->text, part.field->name));
      }
    }
  }
}

std::vector<Tunnel> read_tunnels(const yaml::Value& list) {
  static const RE2 syntax(
      R"((?:(\*\.)(?:[a-z0-9_-]+\.)+[a-z][a-z0-9-]*|[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\]):[0-9]+)");
  std::vector<Tunnel> tunnels;
  for (const yaml::Value& item : list.read_list()) {
    const auto written = item.read_text();
    if (!written) continue;
    const std::string text = ascii::to_lower(*written);
    std::string wildcard;
    const bool is_valid = RE2::FullMatch(text, syntax, &wildcard);
    const auto url = parse_web_url("https://" + text.substr(wildcard.size()));
    if (!is_valid || !url) {
      item.report_error(
          "must be HOST:PORT or *.DOMAIN:PORT, such as \"*.example.com:443\", with a port from 1 "
          "to 65535");
      continue;
    }
    tunnels.push_back({item.get_position(), text, (wildcard.empty() ? "" : ".") + url->host,
                       url->port, !wildcard.empty()});
  }
  std::ranges::stable_sort(tunnels, {}, &Tunnel::is_wildcard);
  return tunnels;
}

// A URL from `base_url_env` gets the same checks when the gateway starts.
void check_base_url(const Policy& policy, const Api& api, yaml::Diagnostics& diagnostics) {
  const auto url = parse_base_url(api, api.base_url);
  if (!url) return diagnostics.add_message(api.at, url.error().message);
  if (const Tunnel* tunnel = policy.find_tunnel(url->host, url->port)) {
    diagnostics.add_message(
        tunnel->at, fmt::format("the tunnel {} overlaps the base URL of {}, and would bypass its "
                                "rules; remove one of them",
                                tunnel->text, api.name));
  }
}

Policy read_policy(const yaml::Node& root, yaml::Diagnostics& diagnostics) {
  Policy policy;
  if (root.kind == yaml::Node::Kind::null) {
    diagnostics.add_message({1, 1}, "the policy is empty; it needs the key \"apis\"");
    return policy;
  }
  if (const yaml::Node* retired = root.find_member("product_api")) {
    diagnostics.add_message(retired->at, "product_api is retired; move its keys under apis: NAME:");
    return policy;
  }
  const yaml::Fields fields =
      yaml::Value(&root, "the policy", diagnostics).read_map({"apis", "tunnels"});
  policy.tunnels = read_tunnels(fields["tunnels"]);
  const yaml::Value apis = fields.require_key("apis");
  if (apis.has_kind(yaml::Node::Kind::map) && apis.get_node()->members.empty())
    apis.report_error("must not be empty");
  for (const auto& [name, at, value] : apis.read_members()) {
    if (auto reason = validate_api_name(name); !reason.empty())
      diagnostics.add_message(at, std::move(reason));
    Api& api = policy.apis[name] = read_api(value);
    api.name = name;
    api.at = at;
  }
  return policy;
}

// Resolves operation ids and runs the checks that need all of an API's keys to be valid.
void link_policy(Policy& policy, const std::filesystem::path& file,
                 yaml::Diagnostics& diagnostics) {
  std::map<std::filesystem::path, Expected<OpenApi>> descriptions;
  for (auto& [name, api] : policy.apis) {
    if (can_send_approval(api) && !restricts_approvals(api)) {
      diagnostics.add_message(api.at,
                              "this API could send a message that approves a call; gate or deny "
                              "{a2a_operation: approve}, or gate the method POST");
    }
    if (has_unresolved_ids(api)) {
      const OpenApi* description = nullptr;
      if (!api.openapi.empty()) {
        const auto path = file.parent_path() / api.openapi;
        const auto [known, added] = descriptions.try_emplace(path);
        if (added)
          known->second = OpenApi::read_description(policy.openapi_files.emplace_back(path));
        if (known->second) description = &*known->second;
      }
      resolve_ids(api, description);
    }
    if (api.protocol == Protocol::a2a) translate_a2a_names(api);
    for_each_field(api, [&](const CallField& field, yaml::Position position, const Entry* entry) {
      check_field(api, field, position, entry, diagnostics);
    });
    check_lookup_references(api, diagnostics);
    if (!api.base_url.empty()) check_base_url(policy, api, diagnostics);
  }
}

}  // namespace

std::string validate_api_name(std::string_view name) {
  static const RE2 syntax("[a-z][a-z0-9_]{0,31}");
  if (RE2::FullMatch(std::string(name), syntax)) return {};
  return fmt::format(
      "the API's name {} must be a lower-case letter and up to 31 more lower-case letters, digits "
      "or _",
      quote_text(name));
}

Expected<std::shared_ptr<const Policy>> compile_policy(const yaml::Node& root,
                                                       const std::filesystem::path& file) {
  yaml::Diagnostics diagnostics(file.string());
  auto policy = std::make_shared<Policy>(read_policy(root, diagnostics));
  if (diagnostics.empty()) link_policy(*policy, file, diagnostics);
  if (!diagnostics.empty()) return std::unexpected(diagnostics.to_error());
  for (auto& [name, api] : policy->apis) api.index = std::make_shared<const ApiIndex>(api);
  compute_policy_hashes(*policy);
  return policy;
}

Expected<std::shared_ptr<const Policy>> load_policy(const std::filesystem::path& file) {
  yaml::Diagnostics diagnostics(file.string());
  const auto root = yaml::parse_file(file, diagnostics);
  if (!root) return std::unexpected(diagnostics.to_error());
  return compile_policy(*root, file);
}

}  // namespace holdpoint::policy
