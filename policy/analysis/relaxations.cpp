#include "policy/analysis/relaxations.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace holdpoint::policy {
namespace {

std::string format_standing_limits(const std::optional<StandingLimits>& standing) {
  if (!standing) return "none";
  return fmt::format("{} uses in {} s", standing->max_uses, standing->max_time.count());
}

std::string format_names(const std::vector<std::string>& names) {
  return fmt::format("[{}]", fmt::join(names, ", "));
}

// One requirement of an approval rule.
struct Requirement {
  std::string_view key;
  bool (*is_more_permissive)(const Rule& loose, const Rule& strict);
  std::string (*text)(const Rule& rule);
};

constexpr std::array<Requirement, 5> rule_requirements{{
    {"approvers",
     [](const Rule& loose, const Rule& strict) {
       return !std::ranges::includes(strict.deciders.approvers, loose.deciders.approvers);
     },
     [](const Rule& rule) { return format_names(rule.deciders.approvers); }},
    {"relayers",
     [](const Rule& loose, const Rule& strict) {
       return !std::ranges::includes(strict.deciders.relayers, loose.deciders.relayers);
     },
     [](const Rule& rule) { return format_names(rule.deciders.relayers); }},
    {"quorum",
     [](const Rule& loose, const Rule& strict) {
       return loose.deciders.quorum < strict.deciders.quorum;
     },
     [](const Rule& rule) { return std::to_string(rule.deciders.quorum); }},
    {"standing",
     [](const Rule& loose, const Rule& strict) {
       const StandingLimits loose_limits = loose.deciders.standing.value_or(StandingLimits{});
       const StandingLimits strict_limits = strict.deciders.standing.value_or(StandingLimits{});
       return loose_limits.max_uses > strict_limits.max_uses ||
              loose_limits.max_time > strict_limits.max_time;
     },
     [](const Rule& rule) { return format_standing_limits(rule.deciders.standing); }},
    {"timeout_s",
     [](const Rule& loose, const Rule& strict) { return loose.timeout > strict.timeout; },
     [](const Rule& rule) { return std::to_string(rule.timeout.count()); }},
}};

}  // namespace

std::vector<RuleRelaxation> find_relaxations(const Rule& rule, const Rule& baseline) {
  std::vector<RuleRelaxation> found;
  for (const Requirement& requirement : rule_requirements) {
    if (requirement.is_more_permissive(rule, baseline))
      found.push_back({requirement.key, requirement.text(baseline), requirement.text(rule)});
  }
  return found;
}

bool is_more_permissive(const Rule& rule, const Rule& baseline) {
  return std::ranges::any_of(rule_requirements, [&](const Requirement& requirement) {
    return requirement.is_more_permissive(rule, baseline);
  });
}

}  // namespace holdpoint::policy
