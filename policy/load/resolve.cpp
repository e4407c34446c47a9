#include "policy/load/resolve.hpp"

#include <map>
#include <set>

#include "policy/model/entries.hpp"
#include "policy/model/policy_hash.hpp"

namespace holdpoint::policy {
namespace {

// The operations that each id refers to, as entries with no conditions.
using OperationTargets = std::map<std::string, std::vector<Entry>>;

OperationTargets find_operation_targets(const Api& api, const OpenApi* description) {
  OperationTargets from_entries, targets;
  std::set<std::string> seen;
  for_each_entry(api, [&](const Entry& entry) {
    if (entry.operation_id.empty() || entry.unresolved) return;
    Entry target = entry;
    target.when.clear();
    target.summary.reset();
    if (seen.insert(to_canonical_text(target)).second) {
      from_entries[target.operation_id].push_back(target);
    }
  });
  if (description != nullptr) {
    for (const auto& [id, method, path] : description->operations) {
      // A non-empty canonical_text marks the target as described; resolve_entry replaces it.
      targets[id].push_back(
          {.operation_id = id, .methods = {method}, .path = path, .canonical_text = id});
    }
  }
  targets.merge(from_entries);
  return targets;
}

// The canonical text of a described entry, with each parameter as a one-segment placeholder.
std::string build_described_text(Entry entry) {
  entry.canonical_text.clear();
  entry.path->multi_segment_name.clear();
  std::erase_if(entry.path->strict,
                [](const SegmentPattern& segment) { return segment.is_multi_segment; });
  return to_canonical_text(entry);
}

Entry resolve_entry(const Entry& entry, Entry target, bool is_allow, const OpenApi* description) {
  const Methods described_methods = target.methods;
  // Methods that contradict the id's would leave a denial or a gate covering nothing.
  const Methods shared =
      entry.methods & (is_allow ? target.methods : target.methods.add_implied_head());
  const bool has_methods = entry.methods != Methods::get_all();
  if (has_methods) target.methods = shared.empty() && !is_allow ? entry.methods : shared;
  target.at = entry.at;
  target.when = entry.when;
  target.summary = entry.summary;
  if (target.canonical_text.empty()) return target;
  target.canonical_text = build_described_text(target);
  if (!is_allow && !has_methods) {
    target.methods = description->get_methods({.method = described_methods.to_vector().front()});
  }
  return target;
}

}  // namespace

bool has_unresolved_ids(const Api& api) {
  bool found = false;
  for_each_entry(api, [&](const Entry& entry) { found |= entry.unresolved; });
  return found;
}

void resolve_ids(Api& api, const OpenApi* description) {
  const OperationTargets targets = find_operation_targets(api, description);
  for_each_list(api, [&](std::vector<Entry>& entries) {
    std::vector<Entry> resolved;
    for (Entry& entry : entries) {
      const auto named = entry.unresolved ? targets.find(entry.operation_id) : targets.end();
      if (named == targets.end()) {
        resolved.push_back(std::move(entry));
        continue;
      }
      for (const Entry& target : named->second) {
        resolved.push_back(resolve_entry(entry, target, &entries == &api.allowed, description));
      }
    }
    entries = std::move(resolved);
  });
}

}  // namespace holdpoint::policy
