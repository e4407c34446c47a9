#include <iostream>

#include "gateway/cli/policy_command.hpp"
#include "policy/analysis/diff.hpp"
#include "policy/analysis/lint.hpp"
#include "policy/analysis/overview.hpp"
#include "policy/base/printable.hpp"
#include "policy/load/load.hpp"
#include "policy/yaml/parse.hpp"

namespace holdpoint::cli {
namespace {

Exit check_policy(const Arguments& arguments) {
  const std::filesystem::path file =
      arguments.get_value(arguments.has("FILE") ? "FILE" : "--policy");
  yaml::Diagnostics diagnostics(file.string());
  const auto root = yaml::parse_file(file, diagnostics);
  if (!root) return report_invalid_input(diagnostics.to_error(), arguments);
  const auto loaded = policy::compile_policy(*root, file);
  if (!loaded) return report_invalid_input(loaded.error(), arguments);
  const auto warnings = policy::lint_policy(**loaded, *root, file);
  std::cout << policy::format_report(**loaded, file, warnings, get_report_format(arguments));
  return arguments.has("--strict") && !warnings.empty() ? Exit::refused : Exit::success;
}

Exit show_policy(const Arguments& arguments) {
  const auto loaded = open_policy(arguments.get_value("--policy"), arguments);
  if (!loaded) return Exit::invalid_file;
  const auto api = arguments.get_value("API");
  if (!api.empty() && loaded->find_api(api) == nullptr) {
    return report_error(Exit::usage, "the policy has no API named " + quote_text(api) +
                                         "; a file is given with --policy");
  }
  std::cout << policy::format_overview(*loaded, api, get_report_format(arguments));
  return Exit::success;
}

Exit diff_policies(const Arguments& arguments) {
  const auto before = open_policy(arguments.get_value("OLD"), arguments);
  const auto new_file = arguments.get_value(arguments.has("NEW") ? "NEW" : "--policy");
  const auto after = before ? open_policy(new_file, arguments) : nullptr;
  if (!after) return Exit::invalid_file;
  const auto changes = policy::compare_policies(*before, *after);
  std::cout << policy::format_report(changes, get_report_format(arguments));
  return policy::has_loosening(changes) ? Exit::refused : Exit::success;
}

}  // namespace

Command make_policy_check_command() {
  return {"check",
          "Validate a policy, and warn of what is probably a mistake",
          {{"FILE", "The policy file, in place of --policy"},
           make_policy_file_option("--policy"),
           {"--strict", "Exit with 1 if there is a warning", Option::Arity::none},
           make_json_option()},
          check_policy};
}

Command make_policy_show_command() {
  return {"show",
          "List each API's operations and who approves them",
          {{"API", "Only this API"}, make_policy_file_option("--policy"), make_json_option()},
          show_policy};
}

Command make_policy_diff_command() {
  return {"diff",
          "Show what a change loosens and tightens; exit with 1 if it loosens",
          {{.name = "OLD", .help = "The policy before", .required = true},
           {"NEW", "The policy after, in place of --policy"},
           make_policy_file_option("--policy"),
           make_json_option()},
          diff_policies};
}

}  // namespace holdpoint::cli
