#include <algorithm>

#include "policy/match/api_index.hpp"
#include "policy/match/entry_match.hpp"
#include "policy/match/evaluate.hpp"
#include "policy/model/glob.hpp"

namespace holdpoint::policy {

bool may_call_tool(const Api& api, std::string_view tool) {
  if (!api.allowed_methods.contains(Method::post)) return false;
  const std::string method = "tools/call";
  const ProtocolAttributes attributes{
      .rpc_method = method, .lenient_rpc_method = method, .tool = std::string(tool)};
  const Operation operation{.method = Method::post, .attributes = attributes};
  EntryRefs found;
  api.index->restrictions.find_broader({.tool = attributes.tool}, found);
  const auto denies_everywhere = [&](EntryRef ref) {
    if (ref.rule != EntryRef::no_rule) return false;
    const Entry& entry = api.denied[ref.entry];
    return entry.when.empty() && matches_restriction(entry, operation);
  };
  if (std::ranges::any_of(found, denies_everywhere)) return false;
  if (api.index->allows_any_tool) return true;
  found.clear();
  api.index->allows.find_broader({.tool = attributes.tool}, found);
  return std::ranges::any_of(found, [&](EntryRef ref) {
    const Entry& entry = api.allowed[ref.entry];
    return entry.methods.contains(Method::post) && matches_glob(entry.tool, tool);
  });
}

}  // namespace holdpoint::policy
