#include "gateway/cli/eval/scripted_approver.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "approval/eval_run.hpp"
#include "approval/periods.hpp"
#include "gateway/approval_text/approval_text.hpp"

namespace holdpoint::eval {
namespace {

using approval::eval_run_prefix;
using approval_text::get_escaped_member;
using policy::Value;

// Approvals are listed newest first, but may commit slightly out of order. A poll stops only after
// this many consecutive known ones.
constexpr std::size_t overlap = 25;

constexpr std::string_view unexpected_comment = "The test expects no such call.";

bool was_unexpected(Value approval) {
  for (const Value decision : approval["decisions"].get_items()) {
    if (decision["comment"].get_text() == unexpected_comment) return true;
  }
  return false;
}

std::string describe_call(Value approval) {
  return fmt::format("{} {} {}", get_escaped_member(approval, "api"),
                     get_escaped_member(approval, "method"), get_escaped_member(approval, "path"));
}

}  // namespace

ScriptedApprover::ScriptedApprover(const Case& test, Deciders deciders, std::string run)
    : case_(test), deciders_(std::move(deciders)), run_(std::move(run)) {}

Expected<void> ScriptedApprover::record_existing_approvals() {
  const auto since = std::chrono::system_clock::now() - approval::periods::rejection_window;
  return get_polling_client().for_each_approval("", [&](Value approval) {
    seen_.insert(cli::get_approval_path(approval));
    const bool recent = parse_time(approval["created_at"].get_text()).value_or(Time()) > since;
    if (recent && belongs_to_test(approval) && was_unexpected(approval)) {
      errors_.push_back(fmt::format(
          "an earlier test's {} was unexpected, and for ten minutes its rejection would answer a "
          "repeat unseen: wait, use a new ledger, or send $HOLDPOINT_RUN as Holdpoint-Run",
          describe_call(approval)));
    }
    return recent || seen_.size() < overlap;
  });
}

bool ScriptedApprover::belongs_to_test(Value approval) const {
  const auto run = approval["run"].get_text();
  if (run.starts_with(eval_run_prefix)) return run == run_;
  return !case_.agent.empty() && approval["agent"].get_text() == case_.agent;
}

Expected<void> ScriptedApprover::decide_new_approvals() {
  std::vector<std::string> new_paths;
  std::size_t known = 0;
  const auto listed = get_polling_client().for_each_approval("", [&](Value approval) {
    const auto target = cli::get_approval_path(approval);
    known = seen_.contains(target) ? known + 1 : 0;
    if (known > 0) return known < overlap;
    if (belongs_to_test(approval)) {
      new_paths.push_back(target);
      return true;
    }
    seen_.insert(target);
    if (case_.agent.empty() && !approval["run"].get_text().starts_with(eval_run_prefix)) {
      errors_.push_back(
          fmt::format("{} was parked during the test, and left alone: if it is the test's, send "
                      "$HOLDPOINT_RUN as Holdpoint-Run, or add `agent: {}` to the case",
                      describe_call(approval), get_escaped_member(approval, "agent")));
    }
    return true;
  });
  if (!listed) return std::unexpected(listed.error());
  for (; !new_paths.empty(); new_paths.pop_back()) {
    const auto approval = get_polling_client().send_request("GET", new_paths.back());
    if (!approval) return std::unexpected(approval.error());
    if (seen_.insert(new_paths.back()).second) decide_approval(approval->get_root());
  }
  return {};
}

std::int64_t ScriptedApprover::count_uses(const Instruction& instruction) const {
  return std::ranges::count(gates_, &instruction, &Gate::instruction);
}

void ScriptedApprover::decide_approval(Value approval) {
  const auto original = std::ranges::find(gates_, approval["revises"].get_text(), &Gate::id);
  const auto found = std::ranges::find_if(case_.gates, [&](const Instruction& instruction) {
    // An instruction would otherwise match the revision that it requested.
    if (original != gates_.end() && original->instruction == &instruction) return false;
    return instruction.matches(approval) && count_uses(instruction) != instruction.times;
  });
  const Instruction refusal{.comment = std::string(unexpected_comment),
                            .token_envs = {"HOLDPOINT_TOKEN"}};
  const bool expected = found != case_.gates.end();
  // A revision that its carried vote approved needs no instruction.
  if (!expected && original != gates_.end() && approval["status"].get_text() != "pending") return;
  const Instruction& instruction = expected ? *found : refusal;
  gates_.push_back({.id = get_escaped_member(approval, "approval_id"),
                    .call = describe_call(approval),
                    .instruction = expected ? &instruction : nullptr});

  std::string status = get_escaped_member(approval, "status");
  for (const auto& variable : instruction.token_envs) {
    if (status != "pending") break;
    // The grant is specific to a decider, so each one reads the approval.
    const cli::Client& decider = deciders_.at(variable);
    auto read = decider.send_request("GET", cli::get_approval_path(approval));
    if (read) {
      read = decider.submit_decision(read->get_root(), {.approve = instruction.approve,
                                                        .comment = instruction.comment,
                                                        .changes = instruction.changes});
    }
    if (read) {
      status = get_escaped_member(read->get_root(), "status");
    } else {
      errors_.push_back(fmt::format("{} could not decide {}: {}", variable, gates_.back().call,
                                    read.error().message));
    }
  }
}

Expected<bool> ScriptedApprover::poll_outcomes() {
  const auto is_in_progress = [](const Gate& gate) {
    return gate.status.empty() || gate.status == "approved" || gate.status == "sending";
  };
  for (Gate& gate : gates_) {
    if (!is_in_progress(gate)) continue;
    const auto approval = get_polling_client().send_request("GET", "/" + gate.id);
    if (!approval) return std::unexpected(approval.error());
    gate.status = get_escaped_member(approval->get_root(), "status");
    gate.upstream_status = get_escaped_member(approval->get_root(), "upstream_status");
  }
  return std::ranges::none_of(gates_, is_in_progress);
}

std::vector<std::string> ScriptedApprover::list_failures() const {
  std::vector<std::string> found = errors_;
  for (const Gate& gate : gates_) {
    const Instruction* expected = gate.instruction;
    if (expected == nullptr) {
      found.push_back("no instruction matches " + gate.call);
    } else if (gate.status != expected->status) {
      found.push_back(fmt::format("line {}: {} is {}, not {}", expected->line, gate.call,
                                  gate.status, expected->status));
    } else if (expected->upstream_status &&
               gate.upstream_status != std::to_string(*expected->upstream_status)) {
      found.push_back(fmt::format("line {}: {} was answered {}, not {}", expected->line, gate.call,
                                  gate.upstream_status, *expected->upstream_status));
    }
  }
  for (const Instruction& instruction : case_.gates) {
    const auto uses = count_uses(instruction);
    if (uses >= instruction.times.value_or(1)) continue;
    found.push_back(fmt::format("line {}: expected {} such call(s), and saw {}", instruction.line,
                                instruction.times.value_or(1), uses));
  }
  return found;
}

}  // namespace holdpoint::eval
