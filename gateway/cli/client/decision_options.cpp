#include "gateway/cli/client/decision_options.hpp"

#include <fmt/format.h>

#include <string_view>

#include "gateway/approval_text/approval_text.hpp"
#include "gateway/approval_text/escape.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/printable.hpp"
#include "policy/body/field.hpp"
#include "policy/body/json.hpp"
#include "policy/evaluation/call_conditions.hpp"

namespace holdpoint::cli {
namespace {

void write_json_or_string(JsonWriter& out, std::string_view text) {
  if (const auto document = policy::parse_json(text)) {
    policy::write_json(out, document->get_root());
  } else {
    out.write_value(text);
  }
}

}  // namespace

Expected<std::string> build_changes(const std::vector<std::string>& assignments,
                                    policy::Value approval) {
  // `body` and `query` are members of the approval, so a path resolves from its root.
  const policy::Fields fields{approval_text::parse_approvals(policy::to_json(approval))};
  std::string json;
  JsonWriter out(json);
  out.begin_object();
  for (const std::string& assignment : assignments) {
    const auto [name, value] = ascii::split_once(assignment, '=');
    const auto path = policy::FieldPath::parse_path(ascii::trim(name));
    if (!path || !assignment.contains('=')) {
      return std::unexpected(Error{fmt::format(
          "--set must be PATH=VALUE, as in body.amount=15000, not {}", quote_text(assignment))});
    }
    bool is_string = false;
    fields.visit_matches(*path,
                         [&](const policy::Field& field) { is_string = field.value.is_string(); });
    out.write_key(path->text);
    if (is_string) {
      out.write_value(value);
    } else {
      write_json_or_string(out, value);
    }
  }
  out.end_object();
  return json;
}

Expected<std::string> build_when(const std::vector<std::string>& conditions) {
  std::string json;
  JsonWriter out(json);
  out.begin_array();
  for (const std::string& condition : conditions) {
    const auto [field, rest] = ascii::split_once(ascii::trim(condition), ' ');
    const auto [test, value] = ascii::split_once(ascii::trim(rest), ' ');
    if (value.empty()) {
      return std::unexpected(Error{
          fmt::format("--when must be 'FIELD TEST VALUE', as in 'body.amount lte 500', not {}",
                      quote_text(condition))});
    }
    out.begin_object().write_field("field", field);
    write_json_or_string(out.write_key(test), ascii::trim(value));
    out.end_object();
  }
  out.end_array();
  return policy::parse_when(json).transform([&](const auto&) { return json; });
}

std::string format_when(policy::Value when) {
  std::vector<std::string> conditions;
  for (const policy::Value condition : when.get_items()) {
    for (const auto [test, operand] : condition.get_members()) {
      if (test == "field") continue;
      conditions.push_back(
          fmt::format("{} {} {}", condition["field"].get_text(), test, policy::to_json(operand)));
    }
  }
  return approval_text::escape_invisible_characters(
      fmt::format("{}", fmt::join(conditions, " and ")));
}

}  // namespace holdpoint::cli
