#include "policy/match/api_index.hpp"

#include <algorithm>
#include <set>

#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/unicode.hpp"
#include "policy/model/entries.hpp"
#include "policy/model/glob.hpp"

namespace holdpoint::policy {
namespace {

// Returns an empty name for an entry that may match several names.
std::string_view get_indexed_name(const Entry& entry) {
  if (entry.a2a_operation != A2aDecision::none || !entry.implied_rpc_methods.empty()) return {};
  std::string_view name = entry.graphql ? entry.graphql->field : entry.rpc_method;
  if (!entry.tool.empty()) name = entry.tool;
  return is_glob(name) ? "" : name;
}

// Models an upstream that splits the path and removes dot segments after decoding and folding.
std::string resplit_path(std::string path) {
  std::ranges::replace(path, inner_slash, '/');
  std::string normalized;
  for (std::string_view rest = path; !rest.empty();) {
    const auto segment = pop_segment(rest);
    if (segment == "..") {
      if (!normalized.empty()) normalized.erase(normalized.rfind('/'));
    } else if (!segment.empty() && segment != ".") {
      normalized.append("/").append(segment);
    }
  }
  return normalized;
}

}  // namespace

void EntryIndex::add_entry(const Entry& entry, EntryRef ref) {
  if (const auto name = get_indexed_name(entry); !name.empty()) {
    names_[fold_case(name)].push_back(ref);
  } else if (entry.path && !entry.is_named()) {
    paths_.add_pattern(is_lenient_ ? entry.path->lenient : entry.path->strict, ref);
    if (is_lenient_ && entry.path->per_character)
      paths_.add_pattern(*entry.path->per_character, ref);
  } else if (is_lenient_ || !entry.unresolved) {
    pathless_entries_.push_back(ref);
  }
}

void EntryIndex::find_by_path(std::string_view path, EntryRefs& found) const {
  found.insert(found.end(), pathless_entries_.begin(), pathless_entries_.end());
  if (paths_.empty()) return;
  const auto segments = strip_trailing_slash(path);
  if (is_lenient_ && segments.contains(';')) find_escaped(strip_path_parameters(segments), found);
  if (segments.contains('%')) return find_escaped(segments, found);
  if (!is_lenient_) return paths_.find_entries(segments, found);
  thread_local std::string lowered;
  lowered = segments;
  for (char& c : lowered) c = ascii::to_lower(c);
  paths_.find_entries(lowered, found);
}

void EntryIndex::find_escaped(std::string_view segments, EntryRefs& found) const {
  if (!is_lenient_) return paths_.find_entries(normalize_strict(segments), found);
  std::vector<std::string> normal_forms(3);
  while (!segments.empty()) {
    const auto segment = pop_segment(segments);
    normal_forms[0].append("/").append(normalize_lenient(segment));
    normal_forms[1].append("/").append(normalize_per_character(segment));
    normal_forms[2].append("/").append(normalize_per_character(percent_decode(segment)));
  }
  // Each derived form is appended, so it is itself transformed and looked up in turn.
  for (std::size_t i = 0; i < normal_forms.size(); ++i) {
    const std::string form = normal_forms[i];
    if (std::ranges::contains(std::span(normal_forms).first(i), form)) continue;
    paths_.find_entries(form, found);
    normal_forms.push_back(resplit_path(form));
    if (form.contains(';')) normal_forms.push_back(strip_path_parameters(form));
  }
}

void EntryIndex::find_by_name(std::string_view name, EntryRefs& found) const {
  if (name.empty() || names_.empty()) return;
  if (const auto named = names_.find(fold_case(name)); named != names_.end()) {
    found.insert(found.end(), named->second.begin(), named->second.end());
  }
}

void EntryIndex::find_broader(const Entry& entry, EntryRefs& found) const {
  found.insert(found.end(), pathless_entries_.begin(), pathless_entries_.end());
  if (entry.path)
    paths_.find_entries(build_generic_path(is_lenient_ ? entry.path->lenient : entry.path->strict),
                        found);
  find_by_name(entry.tool.empty() ? entry.rpc_method : "tools/call", found);
  find_by_name(entry.graphql ? entry.graphql->field : entry.tool, found);
}

ApiIndex::ApiIndex(const Api& api)
    : may_need_body(!api.rules.empty() || !api.budgets.empty() ||
                    std::ranges::any_of(api.allowed, has_body_condition) ||
                    std::ranges::any_of(api.denied, has_body_condition)) {
  const auto add_all = [](EntryIndex& index, const std::vector<Entry>& entries, std::int32_t rule) {
    for (std::uint32_t i = 0; i < entries.size(); ++i) index.add_entry(entries[i], {rule, i});
  };
  add_all(allows, api.allowed, EntryRef::no_rule);
  add_all(restrictions, api.denied, EntryRef::no_rule);
  for (const Rule& rule : api.rules) {
    add_all(restrictions, rule.operations, static_cast<std::int32_t>(rule.index));
    for (const Method method : all_methods) {
      if (!rule.methods.add_implied_head().contains(method)) continue;
      rules_by_method[static_cast<std::size_t>(method)].push_back(rule.index);
    }
  }
  for (std::int32_t index = 0; const Budget& budget : api.budgets) {
    add_all(budgets, budget.rule.operations, index++);
  }
  for_each_field(api, [&](const CallField& field, yaml::Position, const Entry*) {
    reads_graphql_arguments |= field.source == CallField::Source::graphql;
  });
  if (api.graphql_path) {
    const std::string prefix(strip_trailing_slash(api.graphql_path->text));
    graphql_endpoint.add_entry({.path = *PathTemplate::parse(prefix + "/**")}, {});
  }
  if (api.protocol != Protocol::mcp) return;
  allows_any_tool = api.allowed.empty();
  std::set<std::string> seen;
  for (const Entry& entry : api.allowed) {
    if (entry.unresolved || (entry.methods & api.allowed_methods).empty()) continue;
    allows_any_tool |= entry.methods.contains(Method::post) && entry.tool.empty() &&
                       (entry.rpc_method.empty() || matches_glob(entry.rpc_method, "tools/call"));
    if (seen.insert(entry.path ? entry.path->text : "").second)
      endpoints.add_entry({.path = entry.path}, {});
  }
}

}  // namespace holdpoint::policy
