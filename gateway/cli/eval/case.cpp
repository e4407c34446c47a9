#include "gateway/cli/eval/case.hpp"

#include <algorithm>

#include "approval/record.hpp"
#include "policy/base/ascii.hpp"
#include "policy/body/json.hpp"
#include "policy/yaml/fields.hpp"
#include "policy/yaml/parse.hpp"

namespace holdpoint::eval {
namespace {

// Scalars are compared as text, so that 5000 matches in JSON and in a form alike.
bool contains_expected(policy::Value value, policy::Value expected) {
  if (expected.is_object()) {
    for (const auto [key, member] : expected.get_members()) {
      if (!contains_expected(value[key], member)) return false;
    }
    return value.is_object();
  }
  if (!expected.is_array()) {
    return value && !value.is_array() && !value.is_object() &&
           value.get_text() == expected.get_text();
  }
  auto item = value.get_items().begin();
  for (const auto expected_item : expected.get_items()) {
    if (item == value.get_items().end() || !contains_expected(*item, expected_item)) return false;
    ++item;
  }
  return value.is_array() && item == value.get_items().end();
}

bool matches_path_template(const policy::PathTemplate& pattern, std::string_view path) {
  return policy::matches(pattern.strict,
                         policy::normalize_strict(policy::strip_trailing_slash(path)));
}

void add_expected_member(Instruction& instruction, const yaml::Value& value, const char* key) {
  if (auto json = policy::parse_json(yaml::to_json(*value.get_node()))) {
    instruction.expected.emplace_back(key, std::move(*json));
  } else {
    value.report_error("cannot be read as JSON");
  }
}

void read_match(const yaml::Value& given, Instruction& instruction) {
  const auto match = given.read_map(
      {"api", "method", "path", "operation_id", "rule", "requester", "query", "body"});
  if (match && given.get_node()->members.empty())
    given.report_error("must name something, such as `api`");
  for (const char* key : {"api", "operation_id", "rule", "requester"}) {
    if (match[key].read_nonblank_text()) add_expected_member(instruction, match[key], key);
  }
  for (const char* key : {"query", "body"}) {
    if (match[key]) add_expected_member(instruction, match[key], key);
  }
  instruction.method = match["method"].read_nonblank_text().value_or("");
  if (const auto path = match["path"].read_nonblank_text()) {
    auto pattern = policy::PathTemplate::parse(*path);
    if (pattern) {
      instruction.path = std::move(*pattern);
    } else {
      match["path"].report_error(pattern.error().message);
    }
  }
}

Instruction read_instruction(const yaml::Value& given) {
  const auto fields =
      given.read_map({"match", "decision", "changes", "comment", "token_envs", "expect"});
  Instruction instruction{.line = given.get_position().line};
  read_match(fields.require_key("match"), instruction);
  const auto decision =
      fields.require_key("decision").read_choice<int>({"reject", "approve", "request_changes"});
  instruction.approve = decision == 1;
  if (decision != 2) {
    fields["changes"].report_error("requires decision: request_changes");
  } else if (const auto changes = fields.require_key("changes");
             changes.has_kind(yaml::Node::Kind::map)) {
    instruction.changes = yaml::to_json(*changes.get_node());
  } else {
    changes.report_error("must be a map of field paths and values, such as {body.amount: 15000}");
  }
  instruction.comment = fields["comment"].read_text().value_or("");
  for (const auto& name : fields["token_envs"].read_nonempty_list()) {
    instruction.token_envs.push_back(name.read_env_name().value_or(""));
  }
  if (instruction.token_envs.empty()) instruction.token_envs = {"HOLDPOINT_TOKEN"};

  const auto expect = fields["expect"].read_map({"times", "status", "upstream_status"});
  instruction.times = expect["times"].read_integer(0);
  instruction.upstream_status = expect["upstream_status"].read_integer(100, 599);
  instruction.status = ascii::to_lower(
      expect["status"].read_text().value_or(instruction.approve ? "sent" : "rejected"));
  if (!approval::parse_status(instruction.status)) {
    expect["status"].report_error("must be an approval's status, such as sent or rejected");
  }
  return instruction;
}

}  // namespace

bool Instruction::matches(policy::Value approval) const {
  if (!method.empty() && !ascii::iequals(method, approval["method"].get_text())) return false;
  if (path && !matches_path_template(*path, approval["path"].get_text())) return false;
  return std::ranges::all_of(expected, [&](const auto& member) {
    return contains_expected(approval[member.first], member.second.get_root());
  });
}

Expected<Case> load_case(const std::filesystem::path& file) {
  yaml::Diagnostics diagnostics(file.string());
  const auto document = yaml::parse_file(file, diagnostics);
  if (!document) return std::unexpected(diagnostics.to_error());
  const auto root = yaml::Value(&*document, "the file", diagnostics)
                        .read_map({"agent", "timeout_s", "gates", "expect"});
  Case loaded{.agent = root["agent"].read_nonblank_text().value_or("")};
  if (const auto seconds = root["timeout_s"].read_integer(1, 86400)) {
    loaded.timeout = std::chrono::seconds(*seconds);
  }
  loaded.exit_code = static_cast<int>(
      root["expect"].read_map({"exit_code"})["exit_code"].read_integer(0, 255).value_or(0));
  for (const auto& gate : root.require_key("gates").read_list()) {
    loaded.gates.push_back(read_instruction(gate));
  }
  if (!diagnostics.empty()) return std::unexpected(diagnostics.to_error());
  return loaded;
}

}  // namespace holdpoint::eval
