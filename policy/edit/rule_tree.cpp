#include "policy/edit/rule_tree.hpp"

#include <algorithm>

namespace holdpoint::policy {
namespace {

using NodeKind = yaml::Node::Kind;

void erase_member(yaml::Node& map, std::string_view key) {
  std::erase_if(map.members, [&](const yaml::Member& member) { return member.key == key; });
}

void set_text(yaml::Node& map, std::string_view key, std::string_view text, bool quoted = true) {
  if (text.empty()) return;
  map.get_or_add_member(key) = {
      .kind = NodeKind::scalar, .quoted = quoted, .text = std::string(text)};
}

template <class Texts>
void set_list(yaml::Node& map, std::string_view key, const Texts& texts) {
  if (texts.empty()) return;
  yaml::Node& list = map.get_or_add_member(key) = {.kind = NodeKind::list};
  for (const auto& text : texts)
    list.items.push_back({.kind = NodeKind::scalar, .quoted = true, .text = std::string(text)});
}

yaml::Node parse_operation_argument(std::string_view text) {
  yaml::Node entry{.flow = true};
  const auto [method, path] = ascii::split_once(text, ' ');
  if (!path.empty()) set_list(entry, "methods", std::array{method});
  set_text(entry, path.empty() && !text.starts_with('/') ? "operationId" : "path",
           path.empty() ? text : ascii::trim(path));
  return entry;
}

yaml::Node build_operation_node(const Entry& entry) {
  yaml::Node node{.flow = true};
  set_text(node, "operationId", entry.operation_id);
  if (entry.methods != Methods::get_all()) set_list(node, "methods", entry.methods.get_names());
  if (entry.path) set_text(node, "path", entry.path->text);
  set_text(node, "rpc_method", entry.rpc_method);
  set_text(node, "tool", entry.tool);
  if (entry.a2a_operation != A2aDecision::none) {
    set_text(node, "a2a_operation",
             entry.a2a_operation == A2aDecision::approve ? "approve" : "reject");
  }
  if (const auto& graphql = entry.graphql) {
    yaml::Node& selector = node.get_or_add_member("graphql");
    if (graphql->type) set_text(selector, "type", to_string(*graphql->type));
    set_text(selector, "field", graphql->field);
  }
  if (const auto& git = entry.git) {
    std::vector<std::string_view> actions;
    for (std::size_t i = 0; i < git->actions.size(); ++i) {
      if (git->actions[i]) actions.push_back(git_action_names[i]);
    }
    set_list(node.get_or_add_member("git"), "action", actions);
    set_text(node.get_or_add_member("git"), "ref", git->ref);
  }
  return node;
}

yaml::Node& reset_operations(yaml::Node& rule) {
  yaml::Node& required_for = rule.get_or_add_member("required_for");
  required_for.flow = rule.flow = false;
  return required_for.get_or_add_member("operations") = {.kind = NodeKind::list};
}

}  // namespace

RuleTree::RuleTree(yaml::Node build_root, std::string api)
    : root_(std::move(build_root)), api_(std::move(api)) {
  const yaml::Node* approval =
      root_.find_member("apis")->find_member(api_)->find_member("approval");
  if (approval == nullptr) return;
  is_single_map_ = approval->kind == NodeKind::map;
  rules_ = is_single_map_ ? std::vector{*approval} : approval->items;
}

yaml::Node RuleTree::build_root() const {
  yaml::Node root = root_;
  yaml::Node& api = root.get_or_add_member("apis").get_or_add_member(api_);
  if (rules_.empty()) {
    erase_member(api, "approval");
  } else if (is_single_map_ && rules_.size() == 1) {
    api.get_or_add_member("approval") = rules_[0];
  } else {
    api.get_or_add_member("approval") = {.kind = NodeKind::list, .items = rules_};
  }
  return root;
}

void apply_edit(yaml::Node& rule, const RuleEdit& edit) {
  set_list(rule.get_or_add_member("required_for"), "methods", edit.methods);
  if (!edit.operations.empty()) {
    auto& entries = reset_operations(rule).items;
    for (const std::string& text : edit.operations)
      entries.push_back(parse_operation_argument(text));
  }
  set_list(rule, "approvers", edit.approvers);
  set_text(rule, "quorum", edit.quorum, false);
  set_text(rule, "timeout_s", edit.timeout_s, false);
  set_text(rule, "decide_with", edit.decide_with);
  if (edit.decide_with == "direct") erase_member(rule, "relayers");
  set_list(rule, "relayers", edit.relayers);
}

void pin_operations(yaml::Node& rule, std::span<const Entry> resolved) {
  auto& entries = reset_operations(rule).items;
  for (const Entry& entry : resolved) entries.push_back(build_operation_node(entry));
}

}  // namespace holdpoint::policy
