#include "policy/analysis/clauses.hpp"

#include <algorithm>

#include "policy/analysis/relations.hpp"

namespace holdpoint::policy {
namespace {

const Entry& get_match_all_entry() {
  static const Entry entry;
  return entry;
}

}  // namespace

Clauses::Clauses(const Api& api, Kind kind)
    : is_lenient_(kind != Kind::allows),
      encoded_slashes_(api.encoded_slashes),
      index_(is_lenient_) {
  if (kind == Kind::allows && api.allowed.empty())
    add_clause(get_match_all_entry(), nullptr, Methods::get_all());
  if (kind != Kind::gates) {
    for (const Entry& entry : is_lenient_ ? api.denied : api.allowed)
      add_clause(entry, nullptr, entry.methods);
    return;
  }
  for (const Rule& rule : api.rules) {
    if (!rule.methods.empty()) add_clause(get_match_all_entry(), &rule, rule.methods);
    for (const Entry& entry : rule.operations) add_clause(entry, &rule, entry.methods);
  }
}

void Clauses::add_clause(const Entry& entry, const Rule* rule, Methods methods) {
  const EntryRef ref{.entry = static_cast<std::uint32_t>(clauses_.size())};
  // An unresolved id may resolve where the policy is deployed, so it includes only the same id.
  if (entry.unresolved) {
    index_.add_entry({.rpc_method = entry.operation_id}, ref);
  } else {
    index_.add_entry(entry, ref);
  }
  overlaps_.add_entry(entry);
  clauses_.push_back({&entry, rule, is_lenient_ ? methods.add_implied_head() : methods});
}

std::vector<const Clause*> Clauses::find_including(const Entry& narrow) const {
  auto found = find_including_target(narrow);
  std::erase_if(found,
                [&](const Clause* broad) { return !conditions_include(*broad->entry, narrow); });
  return found;
}

std::vector<const Clause*> Clauses::find_including_target(const Entry& narrow) const {
  EntryRefs refs;
  index_.find_broader(narrow, refs);
  if (narrow.unresolved) index_.find_by_name(narrow.operation_id, refs);
  std::ranges::sort(refs);
  std::vector<const Clause*> found;
  for (const EntryRef ref : refs) {
    const Entry& broad = *clauses_[ref.entry].entry;
    if (broad.unresolved && !(narrow.unresolved && narrow.operation_id == broad.operation_id)) {
      continue;
    }
    if ((is_lenient_ ? restriction_includes : allow_includes)(broad, narrow)) {
      found.push_back(&clauses_[ref.entry]);
    }
  }
  return found;
}

Methods Clauses::get_including_methods(const Entry& narrow) const {
  Methods methods;
  for (const Clause* clause : find_including(narrow)) methods = methods | clause->methods;
  return methods;
}

Methods Clauses::get_overlapping_methods(const Entry& entry, Methods methods) const {
  Methods disjoint = methods - get_including_methods(entry);
  find_overlapping(entry, encoded_slashes_, [&](const Clause& clause) {
    if (is_lenient_ || !clause.entry->unresolved) disjoint = disjoint - clause.methods;
    return disjoint.empty();
  });
  return methods - disjoint;
}

const Clause* Clauses::find_overlapping(const Entry& entry, bool encoded_slashes,
                                        const std::function<bool(const Clause&)>& predicate) const {
  auto [same_key, keyless] = overlaps_.find_candidates(entry, encoded_slashes);
  while (!same_key.empty() || !keyless.empty()) {
    auto& next =
        keyless.empty() || (!same_key.empty() && same_key[0] < keyless[0]) ? same_key : keyless;
    const Clause& clause = clauses_[next[0]];
    if (may_overlap(*clause.entry, entry, encoded_slashes) && predicate(clause)) return &clause;
    next = next.subspan(1);
  }
  return nullptr;
}

std::vector<std::span<const Clause>> group_by_rule(const Clauses& gates) {
  std::vector<std::span<const Clause>> rules;
  for (const Clause& clause : gates.get_all()) {
    if (rules.size() == clause.rule->index) rules.emplace_back(&clause, 0);
    rules.back() = {rules.back().data(), rules.back().size() + 1};
  }
  return rules;
}

const Clause* find_first_for_method(Method method, const std::vector<const Clause*>& clauses) {
  const auto found = std::ranges::find_if(
      clauses, [&](const Clause* clause) { return clause->methods.contains(method); });
  return found == clauses.end() ? nullptr : *found;
}

}  // namespace holdpoint::policy
