#include <fmt/format.h>

#include <string>
#include <utility>
#include <vector>

#include "gateway/approval_text/approval_text.hpp"
#include "gateway/cli/client/client.hpp"
#include "gateway/cli/client/terminal.hpp"
#include "gateway/cli/command.hpp"
#include "policy/base/encoding.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::cli {
namespace {

using approval_text::get_escaped_member;

Exit send_agents_request(const Arguments& arguments, std::string method, const std::string& target,
                         void (*print_text)(policy::Value)) {
  const auto client = Client::from_environment();
  if (!client) return report_error(Exit::usage, client.error().message);
  const auto response = client->send_to_route(std::move(method), target);
  if (!response) return report_error(Exit::refused, response.error().message);
  if (arguments.has("--json")) {
    print_ascii_json(to_json(response->get_root()));
  } else {
    print_text(response->get_root());
  }
  return Exit::success;
}

void print_agent_table(policy::Value response) {
  std::vector<std::vector<std::string>> rows{{"NAME", "SOURCE", "OPEN", "LAST SEEN", "STATUS"}};
  for (const auto agent : response["agents"].get_items()) {
    const auto get_member = [&](const char* name) { return get_escaped_member(agent, name); };
    rows.push_back(
        {get_member("name"), get_member("source"), get_member("open_approvals"),
         agent["last_seen_at"].is_string() ? get_member("last_seen_at") : "-",
         agent["frozen_at"].is_string()
             ? fmt::format("frozen by {} at {}", get_member("frozen_by"), get_member("frozen_at"))
             : "active"});
  }
  print_columns(rows);
}

void print_frozen_agent(policy::Value agent) {
  fmt::print("{} is frozen. Approvals voided: {}. Standing permissions ended: {}.\n",
             get_escaped_member(agent, "name"), get_escaped_member(agent, "voided_approvals"),
             get_escaped_member(agent, "revoked_permissions"));
  if (agent["source"].get_text() == "unknown") {
    fmt::print("No agent of that name has a key or has made a call. Check the spelling.\n");
  }
}

void print_unfrozen_agent(policy::Value agent) {
  fmt::print("{} is active.\n", get_escaped_member(agent, "name"));
}

std::string build_freeze_target(const Arguments& arguments) {
  return fmt::format("/agents/{}/freeze{}", percent_encode(arguments.get_value("NAME")),
                     arguments.has("--force") ? "?force=true" : "");
}

}  // namespace

Command make_agents_command() {
  const Option name{.name = "NAME", .help = "The agent, as `list` prints it", .required = true};
  const Option force{"--force", "Accept a name that `list` does not print", Option::Arity::none};
  const Option json = make_json_option();
  const auto list = [](const Arguments& arguments) {
    return send_agents_request(arguments, "GET", "/agents", print_agent_table);
  };
  const auto freeze = [](const Arguments& arguments) {
    return send_agents_request(arguments, "PUT", build_freeze_target(arguments),
                               print_frozen_agent);
  };
  const auto unfreeze = [](const Arguments& arguments) {
    return send_agents_request(arguments, "DELETE", build_freeze_target(arguments),
                               print_unfrozen_agent);
  };
  return {.name = "agents",
          .help = "List, freeze and unfreeze agents, at HOLDPOINT_URL as HOLDPOINT_TOKEN",
          .subcommands = {{"list", "List the agents of your tenant", {json}, list},
                          {"freeze",
                           "Refuse all calls of an agent, and void its open approvals",
                           {name, force, json},
                           freeze},
                          {"unfreeze", "Let a frozen agent call again", {name, json}, unfreeze}}};
}

}  // namespace holdpoint::cli
