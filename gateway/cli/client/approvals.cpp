#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <set>
#include <thread>
#include <utility>

#include "gateway/approval_text/approval_text.hpp"
#include "gateway/approval_text/escape.hpp"
#include "gateway/cli/client/client.hpp"
#include "gateway/cli/client/decision_options.hpp"
#include "gateway/cli/client/list_command.hpp"
#include "gateway/cli/client/terminal.hpp"
#include "gateway/cli/command.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/unicode.hpp"
#include "policy/body/field.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::cli {
namespace {

using approval_text::get_escaped_member;
using policy::Value;

bool is_yes(std::string_view response_value) {
  return response_value == "y" || response_value == "yes";
}

Exit print_result(const Expected<policy::Document>& approval, bool json) {
  if (!approval) return report_error(Exit::refused, approval.error().message);
  const Value root = approval->get_root();
  if (json) {
    print_ascii_json(policy::to_json(root));
  } else {
    const auto status = get_escaped_member(root, "status");
    fmt::print("\n{} is {}{}.\n", get_escaped_member(root, "approval_id"), status,
               status == "pending" ? ": it needs another person's approval" : "");
    if (root["changes"].is_object())
      fmt::print("The agent is asked to make the call again with the changes.\n");
    std::fflush(stdout);
  }
  return Exit::success;
}

Exit show_approval(const Client& client, const Arguments& arguments) {
  const auto approval = client.find_approval(arguments.get_value("ID"));
  if (!approval || arguments.has("--json")) return print_result(approval, true);
  print_card(stdout, approval->get_root());
  return Exit::success;
}

// Prints the approval, asks for confirmation if stdin is a terminal, and runs `action`.
Exit confirm_and_run(const Client& client, const Arguments& arguments, std::string_view question,
                     const std::function<Expected<policy::Document>(Value)>& action,
                     const std::function<std::string(Value)>& describe_action = {}) {
  const bool json = arguments.has("--json");
  const auto approval = client.find_approval(arguments.get_value("ID"));
  if (!approval) return print_result(approval, json);
  print_card(json ? stderr : stdout, approval->get_root());
  if (describe_action)
    fmt::print(json ? stderr : stdout, "\n{}\n", describe_action(approval->get_root()));
  if (isatty(STDIN_FILENO) != 0 && !arguments.has("--yes") &&
      !is_yes(prompt_user(fmt::format("{} [y/N]", question)).value_or(""))) {
    return report_error(Exit::refused, "nothing was done");
  }
  return print_result(action(approval->get_root()), json);
}

Exit approve_call(const Client& client, const Arguments& arguments) {
  approval::DecisionRequest decision{.approve = true, .comment = arguments.get_value("--comment")};
  const auto submit = [&](Value read) { return client.submit_decision(read, decision); };
  const bool has_conditions = arguments.has("--when") || arguments.has("--any-body");
  if (!arguments.has("--more") && !arguments.has("--for-s") && !has_conditions)
    return confirm_and_run(client, arguments, "Approve?", submit);
  const auto uses = ascii::parse_integer<int>(arguments.get_value("--more"));
  const auto seconds = ascii::parse_integer<int>(arguments.get_value("--for-s"));
  if (!uses || !seconds) return report_error(Exit::usage, "--more and --for-s each need a number");
  decision.standing = {*uses, std::chrono::seconds(*seconds)};
  if (arguments.has("--when") && arguments.has("--any-body"))
    return report_error(Exit::usage, "give --when or --any-body, not both");
  const auto when = build_when(arguments.get_all("--when"));
  if (!when) return report_error(Exit::usage, when.error().message);
  if (has_conditions) decision.when = *when;
  const auto describe_permission = [&](Value read) -> std::string {
    const policy::Document given = approval_text::parse_approvals(decision.when);
    const Value conditions = has_conditions ? given.get_root() : read["proposed_when"];
    if (!conditions.is_array()) return "No conditions are proposed: give --when or --any-body.";
    const std::string text = format_when(conditions);
    return fmt::format("Also permits {} more, unreviewed, {}.", *uses,
                       text.empty() ? "with no conditions" : "when " + text);
  };
  return confirm_and_run(client, arguments, "Approve, and grant this permission?", submit,
                         describe_permission);
}

Exit request_changes(const Client& client, const Arguments& arguments) {
  const auto assignments = arguments.get_all("--set");
  if (const auto changes = build_changes(assignments, {}); !changes)
    return report_error(Exit::usage, changes.error().message);
  const auto submit = [&](Value read) {
    return client.submit_decision(read, {.comment = arguments.get_value("--comment"),
                                         .changes = *build_changes(assignments, read)});
  };
  const auto describe_changes = [&](Value read) {
    // The old value shows the unit: a summary's $250.00 may be 25000 in the call.
    const policy::Fields fields{approval_text::parse_approvals(policy::to_json(read))};
    const policy::Document changes =
        approval_text::parse_approvals(*build_changes(assignments, read));
    std::string text = "Your vote goes to the same call with:";
    for (const auto [path, value] : changes.get_root().get_members()) {
      std::string change = fmt::format("{}: {}", path, policy::to_json(value));
      fields.visit_matches(*policy::FieldPath::parse_path(path), [&](const policy::Field& field) {
        if (field.value) change += " instead of " + policy::to_json(field.value);
      });
      text += "\n  " + approval_text::escape_invisible_characters(change);
    }
    return text;
  };
  return confirm_and_run(client, arguments, "Request these changes?", submit, describe_changes);
}

Exit reject_call(const Client& client, const Arguments& arguments) {
  const approval::DecisionRequest decision{.comment = arguments.get_value("--comment")};
  return confirm_and_run(client, arguments, "Reject?",
                         [&](Value read) { return client.submit_decision(read, decision); });
}

Exit resolve_outcome(const Client& client, const Arguments& arguments) {
  const auto outcome = arguments.get_value("OUTCOME");
  if (outcome != "sent" && outcome != "failed") {
    return report_error(Exit::usage, "OUTCOME must be sent or failed");
  }
  std::string json;
  JsonWriter out(json);
  out.begin_object()
      .write_field("outcome", outcome)
      .write_field("comment", arguments.get_value("--comment"));
  out.end_object();
  return confirm_and_run(client, arguments, "Record it as " + outcome + "?", [&](Value read) {
    return client.send_request("POST", get_approval_path(read) + "/resolution", json);
  });
}

Exit withdraw_call(const Client& client, const Arguments& arguments) {
  if (arguments.has("ID") == arguments.has("--run"))
    return report_error(Exit::usage, "give an ID or --run");
  if (arguments.has("ID")) {
    return confirm_and_run(client, arguments, "Withdraw?", [&](Value read) {
      return client.send_request("DELETE", get_approval_path(read));
    });
  }
  const auto ids =
      client.send_request("DELETE", "?run=" + percent_encode(arguments.get_value("--run")));
  if (!ids) return report_error(Exit::refused, ids.error().message);
  const Value late = ids->get_root()["too_late"];
  if (arguments.has("--json")) {
    print_ascii_json(policy::to_json(ids->get_root()));
  } else {
    for (const Value id : ids->get_root()["withdrawn"].get_items()) {
      fmt::print("{} is withdrawn.\n", approval_text::escape_invisible_characters(id.get_text()));
    }
    for (const Value id : late.get_items()) {
      fmt::print("It is too late for {}.\n",
                 approval_text::escape_invisible_characters(id.get_text()));
    }
  }
  return late.get_items().empty() ? Exit::success : Exit::refused;
}

Exit list_standing_permissions(const Client& client, const Arguments& arguments) {
  if (arguments.has("--revoke")) {
    const auto revoked = client.send_request(
        "DELETE", "/standing/" + percent_encode(arguments.get_value("--revoke")));
    if (!revoked) return report_error(Exit::refused, revoked.error().message);
  }
  const auto all = client.send_request("GET", "/standing");
  if (!all || arguments.has("--json")) return print_result(all, true);
  std::vector<std::vector<std::string>> rows{
      {"ID", "LEFT", "UNTIL", "GRANTED BY", "AGENT", "CALL"}};
  for (const Value permission : all->get_root()["standing"].get_items()) {
    const auto get_member = [&](std::string_view key) {
      return get_escaped_member(permission, key);
    };
    rows.push_back({get_member("standing_id"), get_member("uses_left"), get_member("expires_at"),
                    get_member("granted_by"), get_member("agent"),
                    get_member("api") + ' ' + approval_text::format_title(permission)});
    if (const auto when = format_when(permission["when"]); !when.empty())
      rows.back().back() += " when " + when;
  }
  if (rows.size() > 1) {
    print_columns(rows);
  } else {
    fmt::print("None is in force.\n");
  }
  return Exit::success;
}

// Returns false at end of input.
bool prompt_for_decision(const Client& client, Value approval) {
  const std::string_view bell = isatty(STDOUT_FILENO) != 0 ? "\a" : "";
  fmt::print("{}\n{:-<72}\n", bell, "");
  print_card(stdout, approval);
  for (;;) {
    const auto response_value = prompt_user("Approve? [y/N]");
    if (!response_value || response_value == "s") return response_value.has_value();
    if (!is_yes(*response_value) && response_value != "" && response_value != "n" &&
        response_value != "no")
      continue;
    print_result(client.submit_decision(approval, {.approve = is_yes(*response_value)}), false);
    return true;
  }
}

Exit watch_approvals(const Client& client, const Arguments& arguments) {
  const auto query = "limit=200&status=pending&api=" + percent_encode(arguments.get_value("--api"));
  fmt::print(stderr, "Waiting for calls. y approves, n or Enter rejects, s skips, Ctrl-C ends.\n");
  std::set<std::string> prompted_paths;
  for (bool has_started = false, is_unreachable = false;; has_started = true) {
    std::string next;
    const auto listed = client.for_each_approval(query, [&](Value approval) {
      if (approval["grant"].is_string() && !prompted_paths.contains(get_approval_path(approval))) {
        next = get_approval_path(approval);
      }
      return next.empty();
    });
    const auto approval =
        next.empty() ? std::unexpected(Error()) : client.send_request("GET", next);
    if (!listed && !has_started) return report_error(Exit::refused, listed.error().message);
    if (!listed && !is_unreachable)
      report_error(Exit::refused, listed.error().message + "; still trying");
    is_unreachable = !listed;
    if (!approval) {
      std::this_thread::sleep_for(std::chrono::milliseconds(500));
      continue;
    }
    prompted_paths.insert(next);
    const bool is_pending = approval->get_root()["status"].get_text() == "pending";
    if (is_pending && !prompt_for_decision(client, approval->get_root())) return Exit::success;
  }
}

Command make_client_command(std::string name, std::string help, std::vector<Option> options,
                            Exit (*run)(const Client&, const Arguments&)) {
  return {std::move(name), std::move(help), std::move(options), [run](const Arguments& arguments) {
            const auto client = Client::from_environment();
            return client ? run(*client, arguments)
                          : report_error(Exit::usage, client.error().message);
          }};
}

}  // namespace

Command make_approvals_command() {
  const Option id{.name = "ID", .help = "The approval's id, or its beginning", .required = true};
  const Option json = make_json_option();
  const Option yes{"--yes", "Do not ask, even at a terminal", Option::Arity::none};
  const Option comment{"--comment",
                       "Stored with the decision, and sent to the agent on a rejection"};
  const Option api{"--api", "Only this API's calls"};
  const Option run{"--run", "The calls of this run"};
  const Option outcome{.name = "OUTCOME", .help = "sent or failed", .required = true};
  const Option more{"--more", "Also allow this many more calls like it, with their bodies unseen"};
  const Option seconds{"--for-s", "For how many seconds --more holds"};
  const Option when{"--when",
                    "A condition for --more, such as 'body.amount lte 500'; may be repeated. By "
                    "default, at most this call's amounts and the same other values",
                    Option::Arity::many};
  const Option any_body{"--any-body", "Let --more permit any body", Option::Arity::none};
  const Option set{"--set", "PATH=VALUE, such as body.amount=15000; may be repeated",
                   Option::Arity::many, true};
  return {
      .name = "approvals",
      .help = "Read and decide parked calls, at HOLDPOINT_URL as HOLDPOINT_TOKEN",
      .subcommands = {
          make_client_command("list", "List or search approvals", list_filter_options(),
                              list_approvals),
          make_client_command("show", "Print one complete call", {id, json}, show_approval),
          make_client_command("approve", "Approve a call",
                              {id, comment, more, seconds, when, any_body, yes, json},
                              approve_call),
          make_client_command("request-changes", "Reject a call, and approve it with other values",
                              {id, set, comment, yes, json}, request_changes),
          make_client_command("reject", "Reject a call", {id, comment, yes, json}, reject_call),
          make_client_command("withdraw", "Withdraw one of your calls, or a whole run",
                              {{id.name, id.help}, run, yes, json}, withdraw_call),
          make_client_command("resolve", "Record the outcome of a call whose status is unknown",
                              {id, outcome, comment, yes, json}, resolve_outcome),
          make_client_command("standing", "List standing permissions",
                              {{"--revoke", "First end the one with this id"}, json},
                              list_standing_permissions),
          make_client_command("watch", "Ask about each call as it arrives", {api},
                              watch_approvals)}};
}

}  // namespace holdpoint::cli
