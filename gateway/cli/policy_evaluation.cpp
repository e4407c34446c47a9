#include <algorithm>
#include <iostream>

#include "gateway/cli/policy_command.hpp"
#include "policy/evaluation/expectations.hpp"
#include "policy/evaluation/explain.hpp"
#include "policy/evaluation/replay.hpp"

namespace holdpoint::cli {
namespace {

Exit explain_call(const Arguments& arguments) {
  policy::SampleCall call{.api = arguments.get_value("API"),
                          .request = {.method = arguments.get_value("METHOD"),
                                      .target = arguments.get_value("TARGET"),
                                      .body = arguments.get_value("--body")},
                          .agent = arguments.get_value("--agent"),
                          .requester = arguments.get_value("--requester")};
  for (const std::string& header : arguments.get_all("--header")) {
    const auto [name, value] = ascii::split_once(header, ':');
    if (name.empty() || name == header)
      return report_error(Exit::usage, "--header takes 'Name: value'");
    call.request.headers.push_back(
        {std::string(ascii::trim(name)), std::string(ascii::trim(value))});
  }
  std::vector<policy::SampleRefUpdate> updates;
  for (const std::string& text : arguments.get_all("--git")) {
    const auto [action, ref] = ascii::split_once(text, ' ');
    const auto index =
        std::ranges::find(policy::git_action_names, action) - policy::git_action_names.begin();
    if (index == std::ssize(policy::git_action_names) ||
        (action != "fetch" && !policy::is_valid_git_ref(ref))) {
      return report_error(Exit::usage,
                          "--git takes fetch, or create, update or delete and a full ref name");
    }
    updates.push_back({static_cast<policy::GitAction>(index), std::string(ref)});
  }
  if (!updates.empty()) policy::convert_to_git_request(call.request, updates);
  policy::assume_content_type(call.request);
  const auto loaded = open_policy(arguments.get_value("--policy"), arguments);
  if (!loaded) return Exit::invalid_file;
  std::cout << policy::explain_verdict(policy::evaluate_call(*loaded, call),
                                       get_report_format(arguments));
  return Exit::success;
}

Exit test_policy(const Arguments& arguments) {
  std::vector<policy::TestResult> results;
  for (const std::string& name : arguments.get_all("FILE")) {
    auto file = policy::TestFile::read_test_file(name);
    if (!file) return report_invalid_input(file.error(), arguments);
    if (arguments.has("--policy")) file->policy = arguments.get_value("--policy");
    const auto loaded = open_policy(file->policy, arguments);
    if (!loaded) return Exit::invalid_file;
    std::ranges::move(policy::run_tests(*loaded, *file), std::back_inserter(results));
  }
  std::cout << policy::format_report(results, get_report_format(arguments));
  const bool passed =
      std::ranges::all_of(results, [](auto& result) { return result.failure.empty(); });
  return passed ? Exit::success : Exit::refused;
}

Exit replay_log(const Arguments& arguments) {
  const auto loaded = open_policy(arguments.get_value("--policy"), arguments);
  if (!loaded) return Exit::invalid_file;
  const auto replay = policy::Replay::replay_log(*loaded, arguments.get_value("LOG"));
  if (!replay) return report_invalid_input(replay.error(), arguments);
  std::cout << policy::format_report(*replay, get_report_format(arguments));
  return replay->changed.empty() ? Exit::success : Exit::refused;
}

}  // namespace

Command make_policy_explain_command() {
  return {"explain",
          "Say what would happen to one call, and which lines decide it",
          {{.name = "API", .help = "The API's name in the policy", .required = true},
           {.name = "METHOD", .help = "Such as POST", .required = true},
           {.name = "TARGET", .help = "The path under the API, with any query", .required = true},
           make_policy_file_option("--policy"),
           {"--header", "'Name: value'; may be repeated", Option::Arity::many},
           {"--body", "The body. With no Content-Type it is taken for JSON or a form"},
           {"--git", "fetch, or 'update refs/heads/main' and the like; TARGET is the repository",
            Option::Arity::many},
           {"--agent", "The calling agent, for conditions on caller.agent"},
           {"--requester", "The person it acts for, for conditions on caller.requester"},
           make_json_option()},
          explain_call};
}

Command make_policy_test_command() {
  return {"test",
          "Check calls against the verdicts that they should get",
          {{"FILE", "YAML files of tests", Option::Arity::many, true},
           {"--policy", "The policy, in place of the one that each file names or has beside it"},
           make_json_option()},
          test_policy};
}

Command make_policy_replay_command() {
  return {"replay",
          "List the calls in a call log that a policy would judge differently",
          {{.name = "LOG", .help = "The gateway's call log", .required = true},
           make_policy_file_option("--policy"),
           make_json_option()},
          replay_log};
}

}  // namespace holdpoint::cli
