#include "policy/model/describe.hpp"

#include <fmt/format.h>
#include <vector>
#include "policy/base/printable.hpp"

namespace holdpoint::policy {

std::string format_description(Methods methods) {
  if (methods == Methods::get_all()) return "any method";
  return fmt::format("{}", fmt::join(methods.get_names(), ", "));
}

std::string describe_target(const Entry& entry) {
  std::vector<std::string> words;
  if (entry.methods != Methods::get_all()) words.push_back(format_description(entry.methods));
  if (entry.path) words.push_back(entry.path->text);
  if (!entry.tool.empty()) {
    words.push_back("tool " + entry.tool);
  } else if (!entry.rpc_method.empty()) {
    words.push_back((entry.is_aws_operation ? "aws_operation " : "rpc_method ") + entry.rpc_method);
  }
  if (entry.a2a_operation != A2aDecision::none) {
    words.emplace_back(entry.a2a_operation == A2aDecision::approve ? "a2a_operation approve"
                                                                   : "a2a_operation reject");
  }
  if (const auto& graphql = entry.graphql) {
    const auto type = graphql->type;
    words.emplace_back(type ? to_string(*type) : "field");
    if (!graphql->field.empty()) words.push_back(graphql->field);
  }
  if (const auto& git = entry.git) {
    const bool is_any_push = git->count_push_actions() == 3;
    std::vector<std::string_view> actions;
    for (std::size_t i = 0; i < (is_any_push ? 1 : git->actions.size()); ++i) {
      if (git->actions[i]) actions.push_back(git_action_names[i]);
    }
    if (is_any_push) actions.emplace_back("push");
    words.push_back(fmt::format("git {}", fmt::join(actions, "/")));
    if (!git->ref.empty()) words.push_back(git->ref);
  }
  if (entry.unresolved) words.push_back("unresolved id " + entry.operation_id);
  if (!entry.path && !entry.is_named() && !entry.git && !entry.unresolved) {
    return words.empty() ? "any call" : "any " + words.front();
  }
  return escape_unprintable(fmt::format("{}", fmt::join(words, " ")));
}

std::string format_description(const Condition& condition, std::size_t max_operand_count) {
  std::vector<std::string> operands;
  for (const Operand& operand : condition.operands) {
    if (operands.size() == max_operand_count) break;
    operands.push_back(operand.type == Operand::Type::text ? quote_text(operand.text)
                                                           : operand.text);
  }
  return fmt::format("{} {} {}", escape_unprintable(condition.field.text),
                     Condition::test_names[static_cast<std::size_t>(condition.test)],
                     fmt::join(operands, ", "));
}

std::string format_description(const Entry& entry) {
  std::string text = describe_target(entry);
  for (const Condition& condition : entry.when) {
    text +=
        (&condition == &entry.when.front() ? " when " : " and ") + format_description(condition);
  }
  return text;
}

std::string format_description(const Entry& entry, Methods methods) {
  Entry narrowed = entry;
  narrowed.methods = methods;
  return format_description(narrowed);
}

std::string_view describe_indeterminacy(const Entry& entry) {
  return entry.unresolved ? "its operationId names no path" : "a condition cannot be decided";
}

std::string format_description(const Budget& budget) {
  std::vector<std::string> targets;
  if (!budget.rule.methods.empty()) targets.push_back(format_description(budget.rule.methods));
  for (const Entry& entry : budget.rule.operations) targets.push_back(format_description(entry));
  return fmt::format(
      "{} of {}: at most {} per {} in {} s; an excess {}{}",
      budget.sum ? escape_unprintable(budget.sum->text) : "calls", fmt::join(targets, ", "),
      format_amount(budget.max), budget_scope_names.at(static_cast<std::size_t>(budget.per)),
      budget.window.count(),
      budget.has_approvers() ? "needs " + format_description(budget.rule.deciders) : "is refused",
      budget.reconciled_restore.empty()
          ? ""
          : "; reconciled_restore " + escape_unprintable(budget.reconciled_restore));
}

std::string format_description(const ApproverSpec& deciders) {
  auto text = fmt::format("{}", fmt::join(deciders.approvers, deciders.quorum > 1 ? ", " : " or "));
  if (deciders.quorum > 1) text = fmt::format("{} of {}", deciders.quorum, text);
  if (!deciders.relayers.empty()) {
    text += fmt::format(", relayed by {}", fmt::join(deciders.relayers, " or "));
  }
  if (const auto& standing = deciders.standing) {
    text += fmt::format(", standing for up to {} uses in {} s", standing->max_uses,
                        standing->max_time.count());
  }
  return escape_unprintable(text);
}

}  // namespace holdpoint::policy
