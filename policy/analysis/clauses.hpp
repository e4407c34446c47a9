#pragma once

#include <functional>
#include <span>
#include <vector>

#include "policy/analysis/overlap_index.hpp"
#include "policy/match/api_index.hpp"
#include "policy/model/policy.hpp"

namespace holdpoint::policy {

// An entry and its rule, if any. A rule's `methods` key is represented by a match-all entry.
struct Clause {
  const Entry* entry = nullptr;
  const Rule* rule = nullptr;
  Methods methods;  // includes HEAD for a denial or a gate on GET

  [[nodiscard]] yaml::Position get_position() const {
    return entry->at.line > 0 ? entry->at : rule->at;
  }
  [[nodiscard]] bool is_whole_method() const { return entry->at.line == 0; }
};

// The allow entries, the denials or the gates of an API. The API must outlive this object.
class Clauses {
 public:
  enum class Kind : std::uint8_t { allows, denials, gates };
  Clauses(const Api& api, Kind kind);

  // In file order. An absent allow-list is represented by one match-all entry.
  [[nodiscard]] const std::vector<Clause>& get_all() const { return clauses_; }

  // Returns, in file order, the clauses that match every call that `narrow` matches, for some
  // method.
  [[nodiscard]] std::vector<const Clause*> find_including(const Entry& narrow) const;
  // As find_including, ignoring conditions.
  [[nodiscard]] std::vector<const Clause*> find_including_target(const Entry& narrow) const;
  // The union of the methods of find_including(narrow).
  [[nodiscard]] Methods get_including_methods(const Entry& narrow) const;
  // Those of `methods` for which some clause may apply to a call that `entry` selects.
  [[nodiscard]] Methods get_overlapping_methods(const Entry& entry, Methods methods) const;
  // Returns the first clause that may overlap `entry` and satisfies `predicate`, or null.
  const Clause* find_overlapping(const Entry& entry, bool encoded_slashes,
                                 const std::function<bool(const Clause&)>& predicate) const;

 private:
  void add_clause(const Entry& entry, const Rule* rule, Methods methods);

  bool is_lenient_, encoded_slashes_;
  std::vector<Clause> clauses_;
  EntryIndex index_;
  OverlapIndex overlaps_;
};

// All clauses of one API.
struct ApiClauses {
  explicit ApiClauses(const Api& source_api)
      : api(source_api),
        allows(source_api, Clauses::Kind::allows),
        denials(source_api, Clauses::Kind::denials),
        gates(source_api, Clauses::Kind::gates) {}

  const Api& api;
  const Clauses allows, denials, gates;
};

// Returns one span of clauses for each rule.
std::vector<std::span<const Clause>> group_by_rule(const Clauses& gates);

// Returns the first clause that applies to `method`, or null.
const Clause* find_first_for_method(Method method, const std::vector<const Clause*>& clauses);

}  // namespace holdpoint::policy
