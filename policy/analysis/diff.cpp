#include "policy/analysis/diff.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "policy/analysis/access_expansions.hpp"
#include "policy/analysis/examples.hpp"
#include "policy/analysis/relaxations.hpp"
#include "policy/analysis/setting_changes.hpp"
#include "policy/base/printable.hpp"
#include "policy/model/describe.hpp"
#include "policy/model/entries.hpp"

namespace holdpoint::policy {
namespace {

using Effect = Change::Effect;

// The search for examples among the allow entries is bounded for each API.
constexpr int max_example_searches = 2000;

std::string format_outcome(const Verdict& verdict) {
  if (verdict.rule == nullptr) return std::string(to_string(verdict.kind));
  return fmt::format("gate ({}; {} s)", format_description(verdict.rule->deciders),
                     verdict.rule->timeout.count());
}

// Collects the changes in which `loose` permits more than the other version of the API. If `loose`
// is the old version, they are tightenings.
class ChangeCollector {
 public:
  ChangeCollector(Effect effect, const Policy& before, const Policy& after, const ApiClauses& loose,
                  std::vector<Change>& changes)
      : effect_(effect), before_(before), after_(after), loose_(loose), changes_(changes) {}

  void add_whole_api() {
    add_change(choose_text("the API is new", "the API is removed"), loose_.api.allowed_methods, {});
  }

  void add_methods(const Api& strict) {
    const Methods extra = loose_.api.allowed_methods - strict.allowed_methods;
    if (extra.empty()) return;
    add_change(fmt::format("allowed_methods {} {}", choose_text("gains", "loses"),
                           format_description(extra)),
               extra, {});
  }

  void add_page_size_example(const Api& strict) {
    if (!strict.pagination) return;
    const auto change = std::ranges::find_if(changes_, [&](const Change& item) {
      return item.api == strict.name && item.effect == effect_ &&
             item.text.starts_with("pagination.");
    });
    if (change == changes_.end()) return;
    const auto& [name, cap] = *strict.pagination;
    const CallField size{.source = CallField::Source::query, .path = {.steps = {{.key = name}}}};
    const Entry above_cap{.when = {{size, Condition::Test::gt, {{.text = std::to_string(cap)}}}}};
    change->example = search_example(loose_.api.allowed_methods, {&above_cap});
  }

  void add_expansion(const AccessExpansion& expansion) {
    const Clause& clause = *expansion.clause;
    std::vector<const Entry*> targets = {clause.entry};
    if (expansion.other != nullptr) targets.push_back(expansion.other->entry);
    from_denial_ = expansion.kind == AccessExpansion::Kind::unrefused;
    add_change(describe_expansion(expansion), expansion.methods, targets);
  }

 private:
  [[nodiscard]] std::string choose_text(std::string_view if_loosening,
                                        std::string_view otherwise) const {
    return std::string(effect_ == Effect::loosening ? if_loosening : otherwise);
  }

  [[nodiscard]] std::string describe_expansion(const AccessExpansion& expansion) const {
    const Clause& clause = *expansion.clause;
    const auto describe_calls = [&] {
      // Show the methods as written if they are equivalent to the affected ones.
      const Methods written_methods =
          clause.is_whole_method() ? clause.rule->methods : clause.entry->methods;
      const bool covers_all_methods =
          expansion.methods.contains_all(clause.methods & loose_.api.allowed_methods);
      const bool in_loose = expansion.kind == AccessExpansion::Kind::allowed;
      return fmt::format("{} ({} line {})",
                         format_description(*clause.entry, covers_all_methods ? written_methods
                                                                              : expansion.methods),
                         in_loose ? choose_text("new", "old") : choose_text("old", "new"),
                         clause.get_position().line);
    };
    switch (expansion.kind) {
      case AccessExpansion::Kind::allowed:
        if (loose_.api.allowed.empty())
          return choose_text("the allow-list is removed", "an allow-list is added");
        return choose_text("now allows ", "no longer allows ") + describe_calls();
      case AccessExpansion::Kind::undenied:
        return choose_text("no longer denies ", "now denies ") + describe_calls();
      case AccessExpansion::Kind::ungated:
        return choose_text("no longer gates ", "now gates ") + describe_calls();
      case AccessExpansion::Kind::unrefused:
        return choose_text("may no longer", "may now") + " refuse as ambiguous " + describe_calls();
      case AccessExpansion::Kind::weaker:
        break;
    }
    const Rule *old_rule = clause.rule, *new_rule = expansion.other->rule;
    if (effect_ == Effect::tightening) std::swap(old_rule, new_rule);
    std::string text = fmt::format("rule {} (new line {})", new_rule->index, new_rule->at.line);
    if (old_rule->index != new_rule->index || old_rule->methods != new_rule->methods) {
      text += fmt::format(" takes calls from the old rule {}", old_rule->index);
    }
    for (const auto& [key, strict, loose] :
         find_relaxations(*expansion.other->rule, *clause.rule)) {
      text += fmt::format(", {}: {} -> {}", key, choose_text(strict, loose),
                          choose_text(loose, strict));
    }
    return escape_unprintable(text);
  }

  void add_change(std::string text, Methods methods, const std::vector<const Entry*>& targets) {
    changes_.push_back(
        {effect_, loose_.api.name, std::move(text), search_example(methods, targets)});
  }

  std::optional<Change::Example> try_example_calls(Methods methods,
                                                   const std::vector<const Entry*>& targets) {
    Change::Example example;
    const auto demonstrates_change = [&](const SampleCall& call) {
      const Verdict old_version = evaluate_call(before_, call),
                    new_version = evaluate_call(after_, call);
      const auto [strict, loose] = effect_ == Effect::loosening
                                       ? std::tie(old_version, new_version)
                                       : std::tie(new_version, old_version);
      if (!is_looser(loose, strict) || (from_denial_ && strict.kind != Verdict::Kind::deny))
        return false;
      example = {call, format_outcome(old_version), format_outcome(new_version)};
      return true;
    };
    auto order = (methods & loose_.api.allowed_methods).to_vector();
    const auto has_body = [](Method item) { return item >= Method::post && item <= Method::patch; };
    const auto needs_body = [](const Entry* entry) { return has_body_condition(*entry); };
    if (reads_body(loose_.api.protocol) || std::ranges::any_of(targets, needs_body)) {
      std::ranges::stable_partition(order, has_body);
    }
    for (const Method method : order) {
      if (find_example(loose_.api, method, targets, demonstrates_change)) return example;
    }
    return std::nullopt;
  }

  // An example call must also be allowed, so `targets` is combined with each overlapping allow
  // entry.
  std::optional<Change::Example> search_example(Methods methods,
                                                std::vector<const Entry*> targets) {
    if (auto example = try_example_calls(methods, targets)) return example;
    if (remaining_searches_ <= 0) return std::nullopt;
    --remaining_searches_;
    const Entry fallback_entry{.path = *PathTemplate::parse("/example")};
    const Entry* const primary_target = targets.empty() ? nullptr : targets.front();
    targets.push_back(&fallback_entry);
    if (auto example = try_example_calls(methods, targets)) return example;
    std::optional<Change::Example> example;
    loose_.allows.find_overlapping(primary_target != nullptr ? *primary_target : Entry{}, false,
                                   [&](const Clause& allow) {
                                     if ((allow.methods & methods).empty()) return false;
                                     targets.back() = allow.entry;
                                     example = try_example_calls(allow.methods & methods, targets);
                                     return example || --remaining_searches_ <= 0;
                                   });
    return example;
  }

  Effect effect_;
  const Policy& before_;
  const Policy& after_;
  const ApiClauses& loose_;
  std::vector<Change>& changes_;
  bool from_denial_ = false;  // only a call that the stricter version denies is an example
  int remaining_searches_ = max_example_searches;
};

bool changes_deciders(const ApiClauses& before, const AccessExpansion& tightening) {
  const Clause& gate = *tightening.clause;
  if (tightening.kind == AccessExpansion::Kind::weaker)
    return gate.rule->deciders != tightening.other->rule->deciders;
  const auto differs = [&](const Clause& old) { return old.rule->deciders != gate.rule->deciders; };
  return tightening.kind == AccessExpansion::Kind::ungated &&
         before.gates.find_overlapping(*gate.entry, before.api.encoded_slashes, differs) != nullptr;
}

// Adding a gate tightens each operation, but it can remove two kinds of denial.
std::string_view describe_lifted_denial(const ApiClauses& before,
                                        const AccessExpansion& tightening) {
  const bool is_gate = tightening.kind == AccessExpansion::Kind::ungated;
  if (before.api.protocol == Protocol::a2a && is_gate &&
      tightening.methods.contains(Method::post)) {
    const Entry approval{.a2a_operation = A2aDecision::approve};
    const Methods restricted = before.gates.get_including_methods(approval) |
                               before.denials.get_including_methods(approval);
    if (!restricted.contains(Method::post))
      return "an approving message that was denied because no rule gated it may now be sent";
  }
  const auto& rules = before.api.rules;
  const auto differs = [&](const Rule& rule) { return rule.deciders != rules[0].deciders; };
  const bool is_git = before.api.protocol == Protocol::git;
  if ((is_git || before.api.protocol == Protocol::graphql || before.api.graphql_path) &&
      std::ranges::any_of(rules, differs) && changes_deciders(before, tightening)) {
    return is_git
               ? "refs that were refused together for their different deciders may now share them"
               : "fields that were refused together for their different deciders may now share "
                 "them";
  }
  return {};
}

void compare_apis(const Policy& before, const Policy& after, const ApiClauses& old_version,
                  const ApiClauses& new_version, std::vector<Change>& changes) {
  const auto first = changes.size();
  std::ranges::move(diff_settings(old_version.api, new_version.api), std::back_inserter(changes));
  ChangeCollector looser(Effect::loosening, before, after, new_version, changes);
  ChangeCollector tighter(Effect::tightening, before, after, old_version, changes);
  looser.add_page_size_example(old_version.api);
  tighter.add_page_size_example(new_version.api);
  looser.add_methods(old_version.api);
  tighter.add_methods(new_version.api);
  // A transfer of calls to different approvers both loosens and tightens. It is reported once.
  std::set<std::pair<const Rule*, const Rule*>> transfers;
  for (const AccessExpansion& expansion : find_access_expansions(old_version, new_version)) {
    looser.add_expansion(expansion);
    if (expansion.kind == AccessExpansion::Kind::weaker)
      transfers.emplace(expansion.clause->rule, expansion.other->rule);
  }
  std::set<std::string_view> lifted_denials;
  for (const AccessExpansion& expansion : find_access_expansions(new_version, old_version)) {
    if (expansion.kind == AccessExpansion::Kind::weaker &&
        transfers.contains({expansion.other->rule, expansion.clause->rule}))
      continue;
    tighter.add_expansion(expansion);
    const auto text = describe_lifted_denial(old_version, expansion);
    if (!text.empty() && lifted_denials.insert(text).second) {
      changes.push_back({Effect::loosening, new_version.api.name, std::string(text)});
    }
  }
  if (changes.size() == first && old_version.api.hash != new_version.api.hash) {
    changes.push_back(
        {Effect::neutral, new_version.api.name, "entries or rules changed, and no verdict does"});
  }
}

// A hash omits `description`, default timeouts and what an OpenAPI description implies.
bool may_differ(const Api& before, const Api& after) {
  const auto get_selectors = [](const Api& api) {
    std::set<std::string> selectors;
    for_each_entry(api, [&](const Entry& entry) {
      if (entry.path)
        selectors.insert(format_description(entry.methods) +
                         build_generic_path(entry.path->strict));
    });
    return selectors;
  };
  return before.hash != after.hash || before.description != after.description ||
         before.timeouts != after.timeouts || get_selectors(before) != get_selectors(after);
}

// Adds each tunnel of `policy` that reaches a host that no tunnel of `other` does.
void add_extra_tunnels(const Policy& policy, const Policy& other, Effect effect,
                       std::vector<Change>& changes) {
  for (const Tunnel& tunnel : policy.tunnels) {
    if (other.find_tunnel(tunnel.host, tunnel.port) != nullptr) continue;
    changes.push_back(
        {effect, "tunnels",
         (effect == Effect::loosening ? "now relays " : "no longer relays ") + tunnel.text});
  }
}

}  // namespace

std::vector<Change> compare_policies(const Policy& before, const Policy& after) {
  std::vector<Change> changes;
  for (const auto& [name, api] : after.apis) {
    const Api* old = before.find_api(name);
    if (old == nullptr) {
      ChangeCollector(Effect::loosening, before, after, ApiClauses(api), changes).add_whole_api();
    } else if (may_differ(*old, api)) {
      compare_apis(before, after, ApiClauses(*old), ApiClauses(api), changes);
    }
  }
  for (const auto& [name, api] : before.apis) {
    if (after.find_api(name) != nullptr) continue;
    ChangeCollector(Effect::tightening, before, after, ApiClauses(api), changes).add_whole_api();
  }
  add_extra_tunnels(after, before, Effect::loosening, changes);
  add_extra_tunnels(before, after, Effect::tightening, changes);
  std::ranges::stable_sort(changes, {}, &Change::effect);
  return changes;
}

bool is_looser(const Verdict& verdict, const Verdict& baseline) {
  if (verdict.kind == baseline.kind)
    return verdict.rule != nullptr && is_more_permissive(*verdict.rule, *baseline.rule);
  return verdict.kind == Verdict::Kind::allow || baseline.kind == Verdict::Kind::deny;
}

bool has_loosening(std::span<const Change> changes) {
  return std::ranges::count(changes, Effect::loosening, &Change::effect) > 0;
}

}  // namespace holdpoint::policy
