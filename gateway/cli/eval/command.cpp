#include "gateway/cli/command.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <chrono>
#include <cstdlib>
#include <optional>
#include <thread>
#include <utility>

#include "approval/eval_run.hpp"
#include "gateway/cli/client/terminal.hpp"
#include "gateway/cli/eval/scripted_approver.hpp"
#include "gateway/cli/eval/test_process.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::eval {
namespace {

using cli::Exit;
using Clock = std::chrono::steady_clock;

constexpr Duration poll_interval{50};

// Unsets each token variable, so that the agent under test inherits no approver credential.
Expected<ScriptedApprover::Deciders> create_decider_clients(const Case& test) {
  std::set<std::string> variables{"HOLDPOINT_TOKEN"};
  for (const auto& gate : test.gates)
    variables.insert(gate.token_envs.begin(), gate.token_envs.end());
  ScriptedApprover::Deciders deciders;
  for (const auto& variable : variables) {
    auto client = cli::Client::from_environment(variable);
    if (!client) return std::unexpected(client.error());
    deciders.emplace(variable, std::move(*client));
    unsetenv(variable.c_str());
  }
  return deciders;
}

// Decides approvals until the command has exited and its calls have ended. Returns the failures.
std::vector<std::string> run_until_settled(const Case& test, ScriptedApprover& approver,
                                           TestProcess& process) {
  const auto deadline = Clock::now() + test.timeout;
  std::optional<int> ended;
  // A failed poll is retried, so a test may restart the gateway.
  Expected<bool> done = false;
  while ((!done || !*done) && Clock::now() < deadline) {
    std::this_thread::sleep_for(poll_interval);
    ended = process.poll_exit_status();
    const auto polled = approver.decide_new_approvals();
    done = polled ? approver.poll_outcomes() : std::unexpected(polled.error());
    if (!ended && done) done = false;
    if (ended && !done) break;
  }
  auto failures = approver.list_failures();
  if (!done) failures.push_back(done.error().message);
  if (!ended) {
    process.kill_group();
    failures.emplace_back("the command was still running after timeout_s");
  } else if (WIFSIGNALED(*ended)) {
    failures.push_back(fmt::format("the command ended on signal {}", WTERMSIG(*ended)));
  } else if (WEXITSTATUS(*ended) != test.exit_code) {
    failures.push_back(
        fmt::format("the command exited with {}, not {}", WEXITSTATUS(*ended), test.exit_code));
  }
  return failures;
}

void print_verdict(const ScriptedApprover& approver, const std::vector<std::string>& failures,
                   bool as_json) {
  if (!as_json) {
    for (const Gate& gate : approver.get_gates()) fmt::print("{:<9} {}\n", gate.status, gate.call);
    for (const auto& failure : failures) fmt::print("failure: {}\n", failure);
    fmt::print("{}\n", failures.empty() ? "PASS" : "FAIL");
    return;
  }
  std::string json;
  JsonWriter out(json);
  out.begin_object()
      .write_field("passed", failures.empty())
      .write_array_field("failures", failures);
  out.write_key("gates").begin_array();
  for (const Gate& gate : approver.get_gates()) {
    out.begin_object().write_field("approval_id", gate.id).write_field("call", gate.call);
    out.write_field("status", gate.status)
        .write_field("expected", gate.instruction != nullptr)
        .end_object();
  }
  out.end_array().end_object();
  cli::print_ascii_json(json);
}

Exit run_case(const cli::Arguments& arguments) {
  const auto test = load_case(arguments.get_value("CASE"));
  if (!test) {
    fmt::print(stderr, "{}\n", test.error().message);
    return Exit::invalid_file;
  }
  auto deciders = create_decider_clients(*test);
  if (!deciders) return report_error(Exit::usage, deciders.error().message);
  const std::string run = std::string(approval::eval_run_prefix) + to_hex(generate_random_bytes(8));
  setenv("HOLDPOINT_RUN", run.c_str(), 1);

  ScriptedApprover approver(*test, std::move(*deciders), run);
  if (const auto recorded = approver.record_existing_approvals(); !recorded)
    return report_error(Exit::refused, recorded.error().message);
  TestProcess process;
  const auto started = process.start(arguments.get_all("COMMAND"), arguments.has("--json"));
  if (!started) return report_error(Exit::usage, started.error().message);
  const auto failures = run_until_settled(*test, approver, process);
  print_verdict(approver, failures, arguments.has("--json"));
  return failures.empty() ? Exit::success : Exit::refused;
}

}  // namespace

cli::Command make_eval_command() {
  using Takes = cli::Option::Arity;
  return {.name = "eval",
          .help = "Run an agent's test, and decide its gated calls as a case file says",
          .options = {{"CASE", "The case file", Takes::one, true},
                      {"COMMAND", "After --, the test and its arguments", Takes::many, true},
                      cli::make_json_option()},
          .run = run_case};
}

}  // namespace holdpoint::eval
