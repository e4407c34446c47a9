#include "policy/evaluation/call_conditions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/printable.hpp"
#include "policy/body/form.hpp"
#include "policy/body/json.hpp"
#include "policy/body/redacted_value.hpp"
#include "policy/load/readers.hpp"
#include "policy/match/call_reader.hpp"
#include "policy/model/entries.hpp"
#include "policy/model/quantity_name.hpp"
#include "policy/protocols/aws.hpp"

namespace holdpoint::policy {
namespace {

using FieldSource = CallField::Source;

yaml::Node convert_to_yaml(Value value) {
  using Kind = yaml::Node::Kind;
  if (value.get_type() == Value::Type::null) return {};
  yaml::Node node{
      .kind = Kind::scalar, .quoted = value.is_string(), .text = std::string(value.get_text())};
  if (value.is_array() || value.is_object()) node.kind = value.is_array() ? Kind::list : Kind::map;
  for (const Value item : value.get_items()) node.items.push_back(convert_to_yaml(item));
  for (const auto [key, member] : value.get_members())
    node.members.push_back({.key = std::string(key), .value = convert_to_yaml(member)});
  return node;
}

// Evaluates conditions on every operation of one call.
class WhenEvaluator {
 public:
  WhenEvaluator(const Api& api, const Call& call)
      : api_(api), call_(call), body_(call.body != nullptr ? *call.body : empty_body_) {
    // The policy itself may not read GraphQL arguments.
    attributes_ =
        read_protocol_attributes(evaluate_call(api, call).attributes.protocol, call.method,
                                 call.path, call.query, call.headers, body_, true);
  }

  [[nodiscard]] bool satisfies_conditions(std::vector<Condition> conditions) const {
    Entry entry;
    entry.when = std::move(conditions);
    CallReader reader(api_, call_, body_);
    const auto is_satisfied = [&](const GraphqlField* field, const GitRefUpdate* update) {
      const Operation operation{Method::get, call_.path, attributes_, field, update};
      return reader.evaluate_conditions(entry, operation, true) == MatchResult::yes;
    };
    if (attributes_.git && !attributes_.git->push.updates.empty()) {
      return std::ranges::all_of(attributes_.git->push.updates, [&](const auto& update) {
        return is_satisfied(nullptr, &update);
      });
    }
    if (attributes_.graphql_fields.empty()) return is_satisfied(nullptr, nullptr);
    return std::ranges::all_of(attributes_.graphql_fields,
                               [&](const auto& field) { return is_satisfied(&field, nullptr); });
  }

  [[nodiscard]] bool is_masked(const CallField& field) const {
    if (!field.has_field_path()) return is_redacted_field(field, api_.redact);
    if (field.source == FieldSource::query)
      return is_masked_field(parse_query(call_.query), field.path, api_.redact, true);
    const Fields& fields = field.source == FieldSource::body ? body_.get_fields() : empty_fields_;
    return is_masked_field(fields, field.path, api_.redact, false);
  }

 private:
  const BodyView empty_body_;
  const Fields empty_fields_;
  const Api& api_;
  const Call& call_;
  const BodyView& body_;
  ProtocolAttributes attributes_;
};

class WhenProposer {
 public:
  WhenProposer(const Api& api, std::set<std::string> summary_names)
      : api_(api), summary_names_(std::move(summary_names)) {
    out_.begin_array();
  }

  // Limits every scalar in `value`. Returns false if conditions cannot express that.
  bool add_value(const Fields& fields, const std::string& path, Value value) {
    if (value.is_object()) {
      for (const auto [key, member] : value.get_members()) {
        const auto member_path = fmt::format("{}.{}", path, key);
        if (varies_between_calls(member_path, key)) continue;
        if (!add_value(fields, member_path, member)) return false;
      }
      return true;
    }
    if (value.is_array()) {
      std::size_t index = 0;
      for (const Value item : value.get_items()) {
        if (!add_value(fields, fmt::format("{}[{}]", path, index++), item)) return false;
      }
      return add_condition(fmt::format("{}[{}]", path, index), "present", "false");
    }
    if (value.get_type() == Value::Type::null) return add_condition(path, "present", "false");
    const std::string_view text = value.get_text();
    if (text.size() > max_when_bytes || !is_utf8(text) ||
        resolve_path(fields, path).value.end() != value.end()) {
      return false;
    }
    const std::string name = get_leaf_name(path);
    if (!Decimal::parse_decimal(text) || !is_quantity_name(name, summary_names_.contains(name)))
      return add_condition(path, "equals", to_json(value));
    const bool is_negative = text.starts_with('-');
    return add_condition(path, "gte", is_negative ? text : "0") &&
           add_condition(path, "lte", is_negative ? "0" : text);
  }

  std::string finish_proposal() {
    out_.end_array();
    return std::move(json_);
  }

 private:
  // A masked field is ambiguous, so that no proposal discloses it.
  [[nodiscard]] Field resolve_path(const Fields& fields, const std::string& path) const {
    Field found{Field::State::ambiguous};
    const auto field = CallField::parse(path);
    if (field && !is_masked_field(fields, field->path, api_.redact, false))
      fields.visit_matches(field->path, [&](const Field& match) { found = match; });
    if (found.state != Field::State::found) found.value = {};
    return found;
  }

  [[nodiscard]] bool varies_between_calls(std::string_view path, std::string_view key) const {
    if (api_.protocol == Protocol::aws) return is_aws_idempotency_token(key);
    return is_json_rpc(api_.protocol) &&
           (path == "body.id" || path == "body.jsonrpc" || path == "body.params._meta" ||
            path == "body.params.message.messageId");
  }

  bool add_condition(const std::string& path, std::string_view test, std::string_view operand) {
    out_.begin_object().write_field("field", path);
    out_.write_key(test).write_raw(operand).end_object();
    return ++condition_count_ <= max_when_conditions && json_.size() < max_when_bytes;
  }

  const Api& api_;
  std::set<std::string> summary_names_;  // get_leaf_name() of each field of the summary
  std::string json_;
  JsonWriter out_{json_};
  std::size_t condition_count_ = 0;
};

std::set<std::string> collect_summary_names(const Verdict& verdict) {
  const std::optional<Summary>* summary = &verdict.rule->summary;
  if (verdict.covered_by != nullptr && verdict.covered_by->summary) {
    summary = &verdict.covered_by->summary;
  } else if (!*summary && verdict.allowed_by != nullptr) {
    summary = &verdict.allowed_by->summary;
  }
  std::set<std::string> names;
  for_each_field(*summary,
                 [&](const CallField& field) { names.insert(get_leaf_name(field.text)); });
  return names;
}

}  // namespace

Expected<std::vector<Condition>> parse_when(std::string_view when) {
  const Document document = parse_json(when).value_or(Document());
  const Value root = document.get_root();
  if (!root.is_array() || when.size() > max_when_bytes) {
    return std::unexpected(
        Error{fmt::format("`when` must be an array of at most {} bytes", max_when_bytes)});
  }
  if (root.get_items().empty()) return {};
  for (const Value item : root.get_items()) {
    for (const Member member : item.get_members()) {
      if (item.is_ambiguous(member.key))
        return std::unexpected(Error{"a condition in `when` repeats " + quote_text(member.key)});
    }
  }
  const yaml::Node node = convert_to_yaml(root);
  if (node.items.size() > max_when_conditions) {
    return std::unexpected(
        Error{fmt::format("`when` may have at most {} conditions", max_when_conditions)});
  }
  yaml::Diagnostics diagnostics("");
  auto conditions = read_conditions(yaml::Value(&node, "when", diagnostics));
  if (diagnostics.empty()) return conditions;
  return std::unexpected(Error{"`when` is invalid: " + diagnostics.get_sorted().front().message});
}

Expected<void> validate_when(const Api& api, const Call& call, std::string_view when) {
  const auto conditions = parse_when(when);
  if (!conditions) return std::unexpected(conditions.error());
  const WhenEvaluator evaluator(api, call);
  for (const Condition& condition : *conditions) {
    const std::string name = quote_text(condition.field.text);
    if (evaluator.is_masked(condition.field))
      return std::unexpected(Error{name + " is masked for approvers, so no condition may test it"});
    if (condition.field.source == FieldSource::path)
      return std::unexpected(Error{name + " cannot vary: a permission covers one path"});
    const Condition presence{.field = condition.field,
                             .test = Condition::Test::present,
                             .operands = {{Operand::Type::boolean, "true"}}};
    if (condition.test != Condition::Test::present && !evaluator.satisfies_conditions({presence}))
      return std::unexpected(Error{name + " is missing, null or ambiguous in the approved call"});
  }
  return {};
}

bool satisfies_when(const Api& api, const Call& call, std::string_view when, bool is_proposed) {
  auto conditions = parse_when(when);
  if (!conditions) return false;
  // `present: false` is indeterminate for a null, and has_proposed_tests() already enforces it.
  std::erase_if(*conditions, [&](const Condition& condition) {
    return is_proposed && condition.test == Condition::Test::present &&
           condition.operands.front().text == "false";
  });
  return WhenEvaluator(api, call).satisfies_conditions(std::move(*conditions));
}

std::string propose_when(const Api& api, const BodyView& body_view, const Verdict& verdict) {
  // The scope of a permission already has the ref updates of a push.
  if (body_view.empty() || verdict.attributes.git) return "[]";
  const Fields& body = body_view.get_fields();
  const Value root = body.document.get_root();
  if (body.is_ambiguous || (!root.is_object() && !root.is_array())) return {};
  WhenProposer proposer(api, collect_summary_names(verdict));
  if (!proposer.add_value(body, "body", root)) return {};
  // The agent names the variables, so one named `amount` may fill an account argument.
  if (const auto& root_fields = verdict.attributes.graphql_fields; root_fields.size() == 1) {
    if (auto document = parse_json(root_fields.front().arguments)) {
      const Fields arguments{std::move(*document)};
      if (!proposer.add_value(arguments, "graphql.arguments", arguments.document.get_root()))
        return {};
    }
  }
  return proposer.finish_proposal();
}

bool has_proposed_tests(std::string_view when, std::string_view proposal) {
  const auto collect_tests = [](std::string_view json) {
    std::set<std::pair<std::string, std::string>> tests;
    const Document document = parse_json(json).value_or(Document());
    for (const Value item : document.get_root().get_items()) {
      for (const Member member : item.get_members())
        tests.emplace(item["field"].get_text(), member.key);
    }
    return tests;
  };
  return !proposal.empty() && std::ranges::includes(collect_tests(when), collect_tests(proposal));
}

}  // namespace holdpoint::policy
