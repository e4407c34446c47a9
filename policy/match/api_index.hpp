#pragma once

#include <array>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "policy/match/path_index.hpp"
#include "policy/model/policy.hpp"

namespace holdpoint::policy {

// Finds the candidate entries for a call. Paths are matched here; the caller checks methods, names
// and conditions.
class EntryIndex {
 public:
  explicit EntryIndex(bool wide) : is_lenient_(wide), paths_(wide) {}

  void add_entry(const Entry& entry, EntryRef ref);

  // Appends the entries that match the valid `path`, and those that apply to any path.
  void find_by_path(std::string_view path, EntryRefs& found) const;
  // Appends the entries that name this RPC method, tool or GraphQL field, in any case.
  void find_by_name(std::string_view name, EntryRefs& found) const;
  // Appends the entries that match every path that `entry` matches, or that share a name with it.
  void find_broader(const Entry& entry, EntryRefs& found) const;

 private:
  void find_escaped(std::string_view segments, EntryRefs& found) const;

  bool is_lenient_;
  PathIndex paths_;
  std::unordered_map<std::string, EntryRefs> names_;
  EntryRefs pathless_entries_;
};

struct ApiIndex {
  explicit ApiIndex(const Api& api);

  EntryIndex allows{false};
  EntryIndex restrictions{true};  // denials and gates
  EntryIndex budgets{true};       // EntryRef::rule is the index in Api::budgets
  // For MCP: the paths of all allow entries, on which session requests are permitted.
  EntryIndex endpoints{false};
  bool allows_any_tool = false;  // for MCP: on some path, and under some conditions
  // For each method, the indexes of the rules that gate the whole method.
  std::array<std::vector<std::size_t>, all_methods.size()> rules_by_method;
  EntryIndex graphql_endpoint{true};  // `graphql.path` and every path beneath it
  bool reads_graphql_arguments = false;
  bool may_need_body = false;  // the API has a rule, a budget, or a condition on the body
};

}  // namespace holdpoint::policy
