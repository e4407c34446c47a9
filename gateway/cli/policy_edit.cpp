#include <iostream>

#include "gateway/cli/policy_command.hpp"
#include "policy/base/file.hpp"
#include "policy/edit/draft.hpp"
#include "policy/edit/rule_edit.hpp"
#include "policy/load/load.hpp"

namespace holdpoint::cli {
namespace {

Exit draft_policy(const Arguments& arguments) {
  if (arguments.has("--openapi") == arguments.has("--log")) {
    return report_error(Exit::usage, "give one of --openapi FILE and --log FILE");
  }
  Expected<std::string> draft;
  if (arguments.has("--log")) {
    const auto loaded = open_policy(arguments.get_value("--policy"), arguments);
    if (!loaded) return Exit::invalid_file;
    draft = policy::draft_from_log(*loaded, arguments.get_value("--log"));
  } else {
    const auto api = arguments.get_value("--api");
    if (const auto reason = policy::validate_api_name(api); !api.empty() && !reason.empty())
      return report_error(Exit::usage, reason);
    draft = policy::draft_from_openapi(arguments.get_value("--openapi"), api);
  }
  if (!draft) return report_invalid_input(draft.error(), arguments);
  std::cout << *draft;
  return Exit::success;
}

Expected<policy::RuleEdit> read_rule_edit(const Arguments& arguments) {
  using Action = policy::RuleEdit::Action;
  bool sets_a_key = false;
  const auto get_items = [&](std::string_view option) {
    std::vector<std::string> found;
    for (const std::string& list : arguments.get_all(option)) {
      ascii::for_each_item(list, ',', [&](std::string_view item) { found.emplace_back(item); });
    }
    sets_a_key |= !found.empty();
    return found;
  };
  const auto get_text = [&](std::string_view option) {
    sets_a_key |= arguments.has(option);
    return arguments.get_value(option);
  };
  policy::RuleEdit edit{.api = arguments.get_value("API"),
                        .rule = ascii::parse_integer<std::size_t>(arguments.get_value("--rule")),
                        .methods = get_items("--methods"),
                        .approvers = get_items("--approvers"),
                        .relayers = get_items("--relayers"),
                        .operations = get_items("--operations"),
                        .timeout_s = get_text("--timeout-s"),
                        .decide_with = get_text("--decide-with"),
                        .quorum = get_text("--quorum")};
  if (arguments.has("--rule") && !edit.rule)
    return std::unexpected(Error{"--rule takes a number, counting from 0"});
  if (arguments.has("--add-rule")) {
    if (edit.rule || arguments.has("--remove"))
      return std::unexpected(Error{"--add-rule goes with neither --rule nor --remove"});
    edit.action = Action::add;
  }
  if (arguments.has("--remove")) edit.action = Action::remove;
  if (sets_a_key == (edit.action == Action::remove)) {
    return std::unexpected(
        Error{"give either --remove or what to set, such as --methods and --approvers"});
  }
  return edit;
}

Exit edit_approval(const Arguments& arguments) {
  using Cause = policy::EditError::Cause;
  const auto edit = read_rule_edit(arguments);
  if (!edit) return report_error(Exit::usage, edit.error().message);
  const std::filesystem::path file = arguments.get_value("--policy");
  const auto bytes = read_file(file);
  if (!bytes) return report_invalid_input(bytes.error(), arguments);
  const auto edited = policy::edit_rule(*bytes, file, *edit);
  if (!edited) {
    const auto& [cause, message] = edited.error();
    if (cause == Cause::file) return report_invalid_input({message}, arguments);
    return report_error(cause == Cause::request ? Exit::usage : Exit::refused, message);
  }
  const bool write = !arguments.has("--dry-run") && !edited->changed_lines.empty();
  if (const auto written = write ? write_file(file, edited->bytes) : Expected<void>(); !written) {
    return report_error(Exit::refused, written.error().message);
  }
  std::cout << policy::format_report(*edited, write, get_report_format(arguments));
  return Exit::success;
}

}  // namespace

Command make_policy_draft_command() {
  return {"draft",
          "Print a starting policy for an OpenAPI file, or the entries that a log's denials need",
          {{"--openapi", "An OpenAPI description, in JSON or YAML"},
           {"--api", "With --openapi: the API's name. By default, the first word of its title"},
           {"--log", "The gateway's call log"},
           make_policy_file_option("--policy")},
          draft_policy};
}

Command make_policy_approval_command() {
  using Arity = Option::Arity;
  return {
      "approval",
      "Add, change or remove one approval rule, and keep the rest of the file",
      {{.name = "API", .help = "The API's name in the policy", .required = true},
       make_policy_file_option("--policy"),
       {"--methods", "Gate every call with these methods, such as POST,DELETE", Arity::many},
       {"--operations", "Gate these: each an operationId, /path or 'METHOD /path'", Arity::many},
       {"--approvers", "Such as requester,role:finance", Arity::many},
       {"--quorum", "How many different people must approve"},
       {"--timeout-s", "Seconds until a waiting call expires"},
       {"--decide-with", "direct or relayed"},
       {"--relayers", "The agents that may relay the requester's decision", Arity::many},
       {"--add-rule", "Add a rule, before any broader one that would hide it", Arity::none},
       {"--rule", "The rule to change or remove, counting from 0"},
       {"--remove", "Remove the rule", Arity::none},
       {"--dry-run", "Show the change and write nothing", Arity::none},
       make_json_option()},
      edit_approval};
}

}  // namespace holdpoint::cli
