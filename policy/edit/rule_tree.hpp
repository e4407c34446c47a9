#pragma once

#include <span>
#include <string>
#include <vector>

#include "policy/edit/rule_edit.hpp"
#include "policy/yaml/node.hpp"

// Edits of approval rules in the YAML tree of a valid policy.
namespace holdpoint::policy {

// One API's rules as a list, whether the file has a list, a single map or no `approval` at all.
class RuleTree {
 public:
  RuleTree(yaml::Node build_root, std::string api);

  std::vector<yaml::Node>& get_rules() { return rules_; }
  // Returns the whole policy with the current rules.
  [[nodiscard]] yaml::Node build_root() const;

 private:
  yaml::Node root_;
  std::string api_;
  std::vector<yaml::Node> rules_;
  bool is_single_map_ = false;
};

// Sets the keys for which `edit` has a value.
void apply_edit(yaml::Node& rule, const RuleEdit& edit);

// Replaces the rule's operations with `resolved`, so that they do not depend on id resolution.
void pin_operations(yaml::Node& rule, std::span<const Entry> resolved);

}  // namespace holdpoint::policy
