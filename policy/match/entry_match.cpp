#include "policy/match/entry_match.hpp"

#include <algorithm>

#include "policy/base/unicode.hpp"
#include "policy/model/glob.hpp"

namespace holdpoint::policy {
namespace {

// An empty pattern matches any name. Otherwise the call must have the name.
bool matches_name(std::string_view pattern, std::string_view name, bool in_allow) {
  if (pattern.empty()) return true;
  return !name.empty() && (in_allow ? matches_glob : matches_glob_caseless)(pattern, name);
}

bool matches_graphql(const GraphqlSelector& selector, const GraphqlField* field, bool in_allow) {
  return field != nullptr && selector.type.value_or(field->type) == field->type &&
         matches_name(selector.field, field->name, in_allow);
}

bool matches_git(const GitSelector& selector, const Operation& operation, bool in_allow) {
  if (const GitRefUpdate* update = operation.ref_update) {
    return selector.has_action(update->action) && matches_name(selector.ref, update->ref, in_allow);
  }
  if (!operation.attributes.git->is_push) return selector.has_action(GitAction::fetch);
  // A request that precedes a push passes unless no push could.
  return in_allow ? selector.count_push_actions() > 0
                  : selector.count_push_actions() == 3 && selector.ref.empty();
}

}  // namespace

bool matches_allow_entry(const Entry& entry, const Operation& operation) {
  if (!entry.methods.contains(operation.method)) return false;
  if (entry.git) return matches_git(*entry.git, operation, true);
  if (!entry.is_named()) return true;
  const ProtocolAttributes& attributes = operation.attributes;
  return matches_name(entry.rpc_method, attributes.rpc_method, true) &&
         matches_name(entry.tool, attributes.tool, true) &&
         (entry.a2a_operation == A2aDecision::none ||
          entry.a2a_operation == attributes.a2a_decision) &&
         (!entry.graphql || matches_graphql(*entry.graphql, operation.field, true)) &&
         (!entry.path ||
          matches(entry.path->strict, normalize_strict(strip_trailing_slash(operation.path))));
}

bool matches_restriction(const Entry& entry, const Operation& operation) {
  if (!entry.methods.add_implied_head().contains(operation.method)) return false;
  if (entry.git) return matches_git(*entry.git, operation, false);
  if (!entry.is_named()) return true;
  const ProtocolAttributes& attributes = operation.attributes;
  if (!entry.tool.empty()) return matches_name(entry.tool, attributes.tool, false);
  if (entry.graphql) return matches_graphql(*entry.graphql, operation.field, false);
  return (entry.a2a_operation != A2aDecision::none &&
          entry.a2a_operation == attributes.a2a_decision) ||
         covers_rpc_method(entry, attributes.lenient_rpc_method);
}

bool covers_rpc_method(const Entry& entry, std::string_view method) {
  const auto is_method = [&](std::string_view implied) { return equals_caseless(implied, method); };
  return !entry.rpc_method.empty() && (matches_name(entry.rpc_method, method, false) ||
                                       std::ranges::any_of(entry.implied_rpc_methods, is_method));
}

}  // namespace holdpoint::policy
