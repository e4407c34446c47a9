#include "policy/analysis/access_expansions.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include "policy/analysis/relations.hpp"
#include "policy/analysis/relaxations.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::size_t no_rule = std::numeric_limits<std::size_t>::max();

std::size_t get_rule_index(const Clause* clause) {
  return clause != nullptr ? clause->rule->index : no_rule;
}

class ExpansionFinder {
 public:
  ExpansionFinder(const ApiClauses& strict, const ApiClauses& loose)
      : strict_(strict), loose_(loose) {}

  std::vector<AccessExpansion> find_expansions() {
    for (const Clause& clause : loose_.allows.get_all()) {
      add_expansion(
          AccessExpansion::Kind::allowed, clause,
          get_compared_methods(clause) - strict_.allows.get_including_methods(*clause.entry));
    }
    for (const Clause& clause : strict_.denials.get_all())
      add_expansion(AccessExpansion::Kind::undenied, clause, get_undenied_methods(clause));
    // A hash omits what an OpenAPI description implies.
    if (strict_.api.openapi.empty() && loose_.api.openapi.empty() &&
        std::ranges::equal(strict_.api.rules, loose_.api.rules, {}, &Rule::hash, &Rule::hash))
      return found_;

    for (const Clause& clause : loose_.gates.get_all()) record_origin(clause);
    for (const auto own_clauses : group_by_rule(strict_.gates)) compare_rule(own_clauses);
    return found_;
  }

 private:
  // For a gate of the looser version: per method, the index of the first stricter rule that
  // includes it. No later stricter rule matched any of its calls.
  struct GateOrigin {
    Methods reachable_methods;  // the methods that no earlier rule shadows
    std::array<std::size_t, all_methods.size()> rule_indexes{};

    [[nodiscard]] bool may_take(Method method, const Rule& from) const {
      return reachable_methods.contains(method) &&
             rule_indexes[static_cast<std::size_t>(method)] >= from.index;
    }
  };
  // One method of a gate in the stricter version, with the looser version's gates that include it.
  struct GateMethod {
    const Clause* clause;
    Method method;
    std::vector<const Clause*> successors;
  };

  void add_expansion(AccessExpansion::Kind kind, const Clause& clause, Methods methods,
                     const Clause* other = nullptr) {
    if (!methods.empty()) found_.push_back({kind, &clause, methods, other});
  }

  // An entry whose methods neither version allows is compared too, since they may be allowed later.
  [[nodiscard]] Methods get_compared_methods(const Clause& clause) const {
    const Methods allowed = loose_.api.allowed_methods;
    const bool is_unreachable = (clause.methods & (allowed | strict_.api.allowed_methods)).empty();
    return is_unreachable ? clause.methods : clause.methods & allowed;
  }

  [[nodiscard]] Methods get_undenied_methods(const Clause& clause) const {
    return get_compared_methods(clause) - loose_.denials.get_including_methods(*clause.entry);
  }

  [[nodiscard]] const GateOrigin& get_origin(const Clause& gate) const {
    return origins_[static_cast<std::size_t>(&gate - loose_.gates.get_all().data())];
  }

  void record_origin(const Clause& clause) {
    GateOrigin& gate_origin = origins_.emplace_back();
    const auto before = strict_.gates.find_including(*clause.entry);
    const auto after = loose_.gates.find_including(*clause.entry);
    for (const Method method : clause.methods.to_vector()) {
      if (get_rule_index(find_first_for_method(method, after)) < clause.rule->index) continue;
      gate_origin.reachable_methods = gate_origin.reachable_methods | Methods{method};
      gate_origin.rule_indexes[static_cast<std::size_t>(method)] =
          get_rule_index(find_first_for_method(method, before));
    }
  }

  void compare_rule(std::span<const Clause> own_clauses) {
    std::vector<GateMethod> parts;
    for (const Clause& clause : own_clauses) {
      const auto before = strict_.gates.find_including(*clause.entry);
      const auto successors = loose_.gates.find_including(*clause.entry);
      Methods ungated, unrefused;
      const Clause* conflicting = nullptr;
      for (const Method method : get_undenied_methods(clause).to_vector()) {
        if (get_rule_index(find_first_for_method(method, before)) < clause.rule->index) continue;
        if (find_first_for_method(method, successors) == nullptr) {
          ungated = ungated | Methods{method};
          continue;
        }
        const GateMethod& part = parts.emplace_back(GateMethod{&clause, method, successors});
        if (const Clause* removed_conflict = find_removed_conflict(part, before)) {
          unrefused = unrefused | Methods{method};
          conflicting = removed_conflict;
        }
      }
      add_expansion(AccessExpansion::Kind::ungated, clause,
                    ungated - get_disallowed_methods(clause, ungated));
      add_expansion(AccessExpansion::Kind::unrefused, clause, unrefused, conflicting);
    }
    find_weaker_rules(*own_clauses.front().rule, parts);
  }

  // The methods for which the looser allow-list no longer allows any call that `gate` covers.
  [[nodiscard]] Methods get_disallowed_methods(const Clause& gate, Methods methods) const {
    if (loose_.api.protocol == Protocol::mcp && gate.entry->tool.empty()) return {};
    const Methods disallowed =
        methods - loose_.allows.get_overlapping_methods(*gate.entry, methods);
    return strict_.allows.get_overlapping_methods(*gate.entry, disallowed);
  }

  // Reports each more permissive rule that takes over calls from `rule` once, by its first such
  // gate.
  void find_weaker_rules(const Rule& rule, const std::vector<GateMethod>& parts) {
    std::map<const Rule*, std::pair<const Clause*, const Clause*>> taking_rules;
    for (const GateMethod& part : parts) {
      const Rule* const successor = find_first_for_method(part.method, part.successors)->rule;
      loose_.gates.find_overlapping(
          *part.clause->entry, loose_.api.encoded_slashes, [&](const Clause& gate) {
            if (gate.rule > successor) return true;
            if (get_origin(gate).may_take(part.method, rule) &&
                is_more_permissive(*gate.rule, rule)) {
              const auto position = taking_rules.try_emplace(gate.rule, &gate, part.clause).first;
              if (&gate < position->second.first) position->second = {&gate, part.clause};
            }
            return false;
          });
    }
    for (const auto& [weaker_rule, transfer] : taking_rules) {
      const auto [gate, source_gate] = transfer;
      add_expansion(AccessExpansion::Kind::weaker, *source_gate,
                    get_origin(*gate).reachable_methods & get_undenied_methods(*source_gate), gate);
    }
  }

  // Finds a gate of the looser version that is indeterminate whenever `part` is.
  [[nodiscard]] const Clause* find_equivalent_gate(const GateMethod& part) const {
    const Entry& entry = *part.clause->entry;
    for (const Clause* other : loose_.gates.find_including_target(entry)) {
      // Changing the bound of a single condition does not change when it is indeterminate.
      const bool is_single_condition = !entry.unresolved && entry.when.size() == 1 &&
                                       other->entry->when.size() == 1 && !other->entry->unresolved;
      if (other->methods.contains(part.method) && is_indeterminate_whenever(*other->entry, entry) &&
          (is_single_condition || std::ranges::count(part.successors, other) > 0)) {
        return other;
      }
    }
    return nullptr;
  }

  // Finds a later gate that made some calls of `part` ambiguous, if that conflict may be gone.
  [[nodiscard]] const Clause* find_removed_conflict(
      const GateMethod& part, const std::vector<const Clause*>& before) const {
    const Clause& gate = *part.clause;
    const auto is_unconditional = [&](const Clause* candidate) {
      return candidate->rule == gate.rule && candidate->methods.contains(part.method) &&
             candidate->entry->when.empty() && !candidate->entry->unresolved;
    };
    if (is_unconditional(&gate) || std::ranges::any_of(before, is_unconditional)) return nullptr;

    const Clause* equivalent = find_equivalent_gate(part);
    std::optional<bool> is_still_first;
    const auto still_conflicts = [&](const Clause* successor) {
      return successor->methods.contains(part.method) && successor->rule > equivalent->rule &&
             successor->rule->deciders != equivalent->rule->deciders;
    };
    const auto is_conflict_removed = [&](const Clause& conflicting) {
      if (conflicting.rule <= gate.rule || !conflicting.methods.contains(part.method) ||
          conflicting.rule->deciders == gate.rule->deciders) {
        return false;
      }
      if (!is_still_first)
        is_still_first = equivalent != nullptr && !is_preempted(part, *equivalent);
      return !*is_still_first ||
             std::ranges::none_of(loose_.gates.find_including(*conflicting.entry), still_conflicts);
    };
    return strict_.gates.find_overlapping(*gate.entry, loose_.api.encoded_slashes,
                                          is_conflict_removed);
  }

  // Whether a new gate, in the rule of `equivalent` or an earlier one, may match the calls of
  // `part` first.
  [[nodiscard]] bool is_preempted(const GateMethod& part, const Clause& equivalent) const {
    const Clause& original = *part.clause;
    const auto preempts = [&](const Clause& gate) {
      if (gate.rule > equivalent.rule || !get_origin(gate).may_take(part.method, *original.rule))
        return false;
      return gate.rule != equivalent.rule ||
             (get_origin(gate).rule_indexes[static_cast<std::size_t>(part.method)] >
                  original.rule->index &&
              !is_indeterminate_whenever(*gate.entry, *original.entry));
    };
    return loose_.gates.find_overlapping(*original.entry, loose_.api.encoded_slashes, preempts) !=
           nullptr;
  }

  const ApiClauses& strict_;
  const ApiClauses& loose_;
  std::vector<GateOrigin> origins_;
  std::vector<AccessExpansion> found_;
};

}  // namespace

std::vector<AccessExpansion> find_access_expansions(const ApiClauses& strict,
                                                    const ApiClauses& loose) {
  return ExpansionFinder(strict, loose).find_expansions();
}

}  // namespace holdpoint::policy
