#include "gateway/cli/policy_command.hpp"

#include <iostream>

#include "gateway/cli/presets.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/json_writer.hpp"
#include "policy/load/load.hpp"

namespace holdpoint::cli {

Command make_policy_command() {
  return Command{.name = "policy",
                 .help = "Check, explain, test and change an api-policy.yaml",
                 .subcommands = {make_policy_check_command(), make_policy_explain_command(),
                                 make_policy_show_command(), make_policy_test_command(),
                                 make_policy_replay_command(), make_policy_diff_command(),
                                 make_policy_draft_command(), make_policy_approval_command(),
                                 make_policy_add_command()}};
}

Option make_policy_file_option(std::string name) {
  return {.name = std::move(name), .help = "The policy file", .default_value = "api-policy.yaml"};
}

ReportFormat get_report_format(const Arguments& arguments) {
  return arguments.has("--json") ? ReportFormat::json : ReportFormat::text;
}

Exit report_invalid_input(const Error& error, const Arguments& arguments) {
  std::cerr << error.message << '\n';
  if (arguments.has("--json")) {
    std::string out;
    JsonWriter json(out);
    json.begin_object().write_field("valid", false).write_key("errors").begin_array();
    ascii::for_each_item(error.message, '\n',
                         [&](std::string_view line) { json.write_value(line); });
    json.end_array().end_object();
    std::cout << out << '\n';
  }
  return Exit::invalid_file;
}

std::shared_ptr<const policy::Policy> open_policy(const std::filesystem::path& file,
                                                  const Arguments& arguments) {
  const auto loaded = policy::load_policy(file);
  if (loaded) return *loaded;
  report_invalid_input(loaded.error(), arguments);
  return nullptr;
}

}  // namespace holdpoint::cli
