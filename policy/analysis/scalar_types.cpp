#include "policy/analysis/scalar_types.hpp"

#include <fmt/core.h>

#include "policy/base/ascii.hpp"
#include "policy/load/value_readers.hpp"
#include "policy/yaml/tree_builder.hpp"

namespace holdpoint::policy {
namespace {

bool takes_integer(std::string_view key) {
  return key.starts_with("max_") || key.ends_with("_s") || key == "connect" || key == "read" ||
         key == "rate_per_minute" || key == "quorum";
}

void check_scalar(std::string_view key, const yaml::Node& node, yaml::Diagnostics& warnings) {
  if (const auto octal = parse_octal(node); octal > 7 && takes_integer(key)) {
    warnings.add_message(
        node.at, fmt::format("{} is read as {}; remove the leading zero", node.text, *octal));
  }
  // In `not_in: [SE, NO]`, YAML reads NO as false.
  const auto flag =
      key == "equals" || key == "in" || key == "not_in" ? node.to_boolean() : std::nullopt;
  if (flag && !ascii::iequals(node.text, *flag ? "true" : "false")) {
    warnings.add_message(
        node.at, fmt::format("{} is read as {}; put quotes around it if it is meant as text",
                             node.text, *flag));
  }
  if (key == "approvers" && yaml::has_curly_quote(node.text)) {
    warnings.add_message(node.at, "these curly quotes are part of the role's name");
  }
}

void check_value(std::string_view key, const yaml::Node& node, yaml::Diagnostics& warnings) {
  if (node.kind == yaml::Node::Kind::scalar) check_scalar(key, node, warnings);
  for (const yaml::Node& item : node.items) check_value(key, item, warnings);
  for (const yaml::Member& member : node.members) check_value(member.key, member.value, warnings);
}

}  // namespace

void check_scalar_types(const yaml::Node& root, yaml::Diagnostics& warnings) {
  check_value({}, root, warnings);
}

}  // namespace holdpoint::policy
