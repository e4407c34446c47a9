#include <fmt/core.h>

#include <filesystem>

#include "gateway/cli/command.hpp"
#include "gateway/cli/presets.hpp"
#include "gateway/config/key_lines.hpp"
#include "gateway/config/values.hpp"
#include "policy/base/file.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::cli {
namespace {

constexpr std::string_view example_api =
    R"(  example:                      # agents reach it at /example/...
    base_url_env: EXAMPLE_URL   # the variable that holds its base URL
    auth: none                  # or `bearer`, with `token_env` naming the variable of its key
    allowed_methods: [GET, POST, PUT, PATCH, DELETE]
    approval:
      required_for:
        methods: [POST, PUT, PATCH, DELETE]
      approvers: [requester]    # the person the agent acts for; "role:ops" asks someone else
      timeout_s: 900
)";

constexpr std::string_view initial_config =
    R"(# Where this gateway listens, what it stores, and who may use it. It holds no secret.
policy: api-policy.yaml
listen:
  agents: 127.0.0.1:8480        # the agents' calls
  approvers: 127.0.0.1:8481     # the inbox, the approval routes, /health and /metrics
ledger:
  path: holdpoint.db            # its key is made beside it; keep both out of version control
hold_s: 25                      # how long a gated call waits before the agent is told "pending"
admin_roles: [admin]            # a person with this role may run `holdpoint agents freeze`
keys:                           # `holdpoint keys add` prints a key once and writes its line
  - {}
  - {}
)";

constexpr std::string_view keys_message = R"(
Only their hashes are kept, so this is the one time that the keys are shown:

  AGENT_KEY={}    # {}, which makes calls
  PERSON_KEY={}   # {}, who decides
)";

constexpr std::string_view next_steps_message = R"(
Point EXAMPLE_URL at an API, and start the gateway in that directory:

  EXAMPLE_URL=http://127.0.0.1:3000 holdpoint serve

Then make a call that needs approval, and decide it at http://127.0.0.1:8481/ with the person's key:

  curl -H "Authorization: Bearer $AGENT_KEY" --json '{"hello": "world"}' http://127.0.0.1:8480/example/
)";

constexpr std::string_view kept_policy_message =
    "\nSet the variables that the policy names, and run `holdpoint serve` in that directory.\n";

constexpr std::string_view run_message =
    R"(Then start the agent in its project's directory, and decide its calls at http://127.0.0.1:8481/
with the person's key:

  HOLDPOINT_AGENT_KEY=$AGENT_KEY holdpoint run -- COMMAND
)";

Exit write_initial_files(const Arguments& arguments) {
  const std::filesystem::path directory = arguments.get_value("DIRECTORY");
  const auto config_file = (directory / "holdpoint.yaml").lexically_normal();
  const auto policy_file = (directory / "api-policy.yaml").lexically_normal();
  config::Key person{config::Key::Kind::person, arguments.get_value("--person")};
  person.roles = {"admin"};
  config::Key agent{.name = arguments.get_value("--agent"), .acts_for = person.name};
  if (!config::is_name(person.name) || !config::is_name(agent.name)) {
    return report_error(
        Exit::usage,
        "--agent and --person each take a name of 1 to 256 bytes, with no control character");
  }
  if (exists(config_file)) {
    return report_error(
        Exit::refused,
        config_file.string() + " is already there; `holdpoint keys add` makes further keys");
  }
  const std::string agent_key = generate_key_secret(agent),
                    person_key = generate_key_secret(person);
  const bool has_policy = exists(policy_file);
  std::string new_policy = has_policy ? "" : std::string(empty_policy).append(example_api);
  std::string next_steps(has_policy ? kept_policy_message : next_steps_message);
  if (arguments.has("--preset")) {
    const auto extended = extend_policy(policy_file, arguments.get_all("--preset"), arguments);
    if (!extended) return extended.error();
    new_policy = extended->bytes;
    next_steps = '\n' + format_variable_hint(*extended) + std::string(run_message);
  }
  create_directories(directory);
  auto saved = new_policy.empty() ? Expected<void>() : write_file(policy_file, new_policy);
  if (saved)
    saved = write_file(config_file, fmt::format(initial_config, to_yaml(agent), to_yaml(person)));
  if (!saved) return report_error(Exit::refused, saved.error().message);

  if (arguments.has("--json")) {
    std::string out;
    JsonWriter json(out);
    json.begin_object()
        .write_field("config", config_file.string())
        .write_field("policy", policy_file.string());
    json.write_field("agent_key", agent_key).write_field("person_key", person_key).end_object();
    fmt::print("{}\n", out);
    return Exit::success;
  }
  fmt::print("Wrote {} and {}{}.\n", config_file.string(), new_policy.empty() ? "kept your " : "",
             policy_file.string());
  fmt::print(keys_message, agent_key, agent.name, person_key, person.name);
  fmt::print("{}", next_steps);
  return Exit::success;
}

}  // namespace

Command make_init_command() {
  return {"init",
          "Write a first policy and deployment file, and print their keys",
          {{.name = "DIRECTORY", .help = "Where to write them", .default_value = "."},
           {.name = "--agent", .help = "The agent's name", .default_value = "my-agent"},
           {.name = "--person", .help = "The person that it acts for", .default_value = "me"},
           {.name = "--preset",
            .help = format_preset_help("An API to add to the policy, repeatable: "),
            .arity = Option::Arity::many},
           make_json_option()},
          write_initial_files};
}

}  // namespace holdpoint::cli
