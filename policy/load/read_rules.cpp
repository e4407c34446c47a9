#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "policy/base/printable.hpp"
#include "policy/load/read_lookups.hpp"
#include "policy/load/readers.hpp"
#include "policy/load/value_readers.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::int64_t day_seconds = 86400;
constexpr std::int64_t max_quorum = 100;
constexpr std::int64_t max_standing_uses = 1'000'000;

std::vector<std::string> read_approvers(const yaml::Value& value) {
  constexpr std::string_view role = "role:";
  std::set<std::string> approvers;
  for (const yaml::Value& item : value.read_nonempty_list()) {
    if (item.has_kind(yaml::Node::Kind::map)) {
      item.report_error("must be requester or role:NAME, with no space after the colon");
    } else if (const auto text = item.read_text()) {
      if (*text != "requester" &&
          !(text->starts_with(role) && is_word(text->substr(role.size())))) {
        item.report_error(
            "must be requester or role:NAME, in lower case and with no whitespace or comma, "
            "not " +
            quote_text(*text));
      }
      approvers.insert(*text);
    }
  }
  return {approvers.begin(), approvers.end()};
}

ApproverSpec read_deciders(const yaml::Fields& rule) {
  ApproverSpec deciders{.approvers = read_approvers(rule.require_key("approvers"))};
  const bool has_requester = std::ranges::count(deciders.approvers, "requester") > 0;

  const yaml::Value decide_with = rule["decide_with"];
  deciders.decide_with =
      decide_with.read_choice<DecideWith>({"direct", "relayed"}).value_or(DecideWith::direct);
  const bool relayed = deciders.decide_with == DecideWith::relayed;
  if (relayed && !has_requester)
    decide_with.report_error("relayed needs requester among the approvers");
  std::set<std::string> relayers;
  for (const auto& item :
       require_if(rule, "relayers", relayed, "decide_with: relayed").read_nonempty_list()) {
    relayers.insert(read_word(item));
  }
  deciders.relayers.assign(relayers.begin(), relayers.end());

  deciders.quorum = static_cast<int>(read_integer(rule["quorum"], 1, max_quorum).value_or(1));
  if (deciders.quorum > 1 && has_requester && deciders.approvers.size() == 1) {
    rule["quorum"].report_error("can never be met: the requester is one person, so add a role");
  }
  const auto standing = get_if_allowed(rule, "standing", deciders.quorum == 1, "quorum: 1");
  if (const yaml::Fields fields = standing.read_map({"max_uses", "max_s"})) {
    deciders.standing = {
        read_integer(fields.require_key("max_uses"), 1, max_standing_uses).value_or(1),
        std::chrono::seconds(
            read_integer(fields.require_key("max_s"), 1, 365 * day_seconds).value_or(1))};
  }
  return deciders;
}

// Reads the keys that rules and budgets share. `selector_key` names the covered calls.
Rule read_rule_keys(const yaml::Fields& fields, std::string_view selector_key, bool has_deciders,
                    std::size_t index, const Api& api) {
  const yaml::Fields selector =
      fields.require_key(selector_key).read_map({"methods", "operations"});
  if (!selector.has_key("methods") && !selector.has_key("operations")) {
    selector.report_error("needs methods, operations or both");
  }
  Rule rule{.at = fields.get_position(),
            .index = index,
            .methods = read_methods(selector["methods"], true),
            .operations = read_entries(selector["operations"].read_nonempty_list(), api,
                                       EntryKind::restriction),
            .deciders = has_deciders ? read_deciders(fields) : ApproverSpec{},
            .summary = read_summary(fields["summary"]),
            .lookups = read_lookups(fields["lookups"])};
  if (const auto seconds = read_integer(fields["timeout_s"], 30, day_seconds)) {
    rule.timeout = std::chrono::seconds(*seconds);
  }
  rule.priority =
      fields["priority"].read_choice<Priority>({"high", "normal", "low"}).value_or(rule.priority);
  return rule;
}

Rule read_rule(const yaml::Value& value, std::size_t index, const Api& api) {
  const yaml::Fields fields =
      value.read_map({"required_for", "approvers", "timeout_s", "decide_with", "relayers", "quorum",
                      "summary", "priority", "standing", "lookups"});
  return read_rule_keys(fields, "required_for", true, index, api);
}

Budget read_budget(const yaml::Value& value, std::size_t index, const Api& api) {
  static const RE2 name_syntax("[A-Za-z][A-Za-z0-9_-]{0,63}");
  const yaml::Fields fields = value.read_map(
      {"name", "applies_to", "sum", "max", "window_s", "per", "reconciled_restore", "approvers",
       "timeout_s", "decide_with", "relayers", "quorum", "summary", "priority", "standing"});
  const bool has_approvers = fields.has_key("approvers");
  for (const auto* key :
       {"timeout_s", "decide_with", "relayers", "quorum", "summary", "priority"}) {
    if (!has_approvers) fields[key].report_error("of a budget needs approvers");
  }
  fields["standing"].report_error(
      "may not be given in a budget: no standing permission covers an excess");
  Budget budget{
      .name = read_matching(fields.require_key("name"), name_syntax,
                            "a letter and up to 63 more letters, digits, _ or -"),
      .rule = read_rule_keys(fields, "applies_to", has_approvers, index, api),
      .window = std::chrono::seconds(
          read_integer(fields.require_key("window_s"), 1, 366 * day_seconds).value_or(1)),
      .per = static_cast<BudgetScope>(
          fields.require_key("per").read_choice_index(budget_scope_names).value_or(0)),
      .reconciled_restore = fields["reconciled_restore"].read_nonblank_text().value_or("")};
  if (fields.has_key("sum")) {
    using enum CallField::Source;
    const auto source = budget.sum.emplace(read_call_field(fields["sum"])).source;
    if (source == git || source == agent || source == requester) {
      fields["sum"].report_error("must name a number in the call, such as body.amount");
    }
  }
  if (const auto text = fields.require_key("max").read_text()) {
    const auto max = parse_amount(*text);
    budget.max = max.value_or(0);
    if (!max || Decimal::parse_decimal(*text) != Decimal::parse_decimal(format_amount(*max))) {
      fields["max"].report_error(
          "must be a number from 0 to 1000000000000 with at most 6 decimal places, and no "
          "separator or unit, not " +
          quote_text(*text));
    } else if (!budget.sum && *max % amount_unit != 0) {
      fields["max"].report_error("must be an integer, since a budget without sum counts calls");
    }
  }
  return budget;
}

}  // namespace

std::vector<Rule> read_rules(const yaml::Value& approval, const Api& api) {
  if (!approval) return {};
  if (!approval.has_kind(yaml::Node::Kind::list)) return {read_rule(approval, 0, api)};
  std::vector<Rule> rules;
  for (const yaml::Value& item : approval.read_nonempty_list()) {
    rules.push_back(read_rule(item, rules.size(), api));
  }
  return rules;
}

std::vector<Budget> read_budgets(const yaml::Value& list, const Api& api) {
  std::vector<Budget> budgets;
  std::set<std::string> names;
  for (const yaml::Value& item : list.read_list()) {
    budgets.push_back(read_budget(item, api.rules.size() + budgets.size(), api));
    if (const auto& name = budgets.back().name; !name.empty() && !names.insert(name).second) {
      item.report_error("repeats the budget name " + quote_text(name));
    }
  }
  return budgets;
}

}  // namespace holdpoint::policy
