#include "policy/analysis/examples.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "policy/base/encoding.hpp"
#include "policy/yaml/node.hpp"

namespace holdpoint::policy {
namespace {

using StepKind = FieldPath::Step::Kind;

constexpr std::size_t max_attempts = 256;

// The candidate values of one field. nullopt omits the field.
struct CandidateValues {
  const CallField* field = nullptr;
  std::vector<std::optional<Operand>> values;
};

void add_values(const Condition& condition, CandidateValues& candidates) {
  using Test = Condition::Test;
  auto& values = candidates.values;
  if (condition.test == Test::matches) {
    std::string min_text, max_text;
    if (condition.pattern->PossibleMatchRange(&min_text, &max_text, 32)) {
      values.emplace_back(Operand{.text = min_text});
    }
  } else if (condition.test != Test::present) {
    for (const Operand& operand : condition.operands) values.emplace_back(operand);
  }
  if (condition.test >= Test::gt && condition.test <= Test::lte) {
    const auto integer_part = ascii::parse_integer<std::int64_t>(
        ascii::split_once(condition.operands[0].text, '.').first);
    for (const int step : {1, -1}) {
      const auto neighbor =
          std::clamp<std::int64_t>(integer_part.value_or(0), INT64_MIN + 1, INT64_MAX - 1) + step;
      values.emplace_back(Operand{Operand::Type::number, std::to_string(neighbor)});
    }
  } else {
    values.emplace_back(Operand{.text = "example"});
  }
}

yaml::Node& get_child_node(yaml::Node& from, const FieldPath::Step& step) {
  if (step.kind == StepKind::key) return from.get_or_add_member(step.key);
  from.kind = yaml::Node::Kind::list;
  return from.items.empty() ? from.items.emplace_back() : from.items.front();
}

void set_body_value(yaml::Node& body, const FieldPath& path, const Operand& value) {
  yaml::Node* node = &body;
  for (const auto& step : path.steps) node = &get_child_node(*node, step);
  *node = {yaml::Node::Kind::scalar, value.type == Operand::Type::text};
  node->text = value.text;
}

// Replaces each `*` of a glob with sample text.
std::string instantiate_glob(std::string glob) {
  RE2::GlobalReplace(&glob, R"(\*+)", "example");
  return glob;
}

// Builds the request body that `protocol` requires for the names in `target`.
yaml::Node build_protocol_body(Protocol protocol, const Entry& target) {
  yaml::Node body;
  const auto set_text = [&](std::string_view path, std::string text) {
    set_body_value(body, *FieldPath::parse_path(path), {.text = std::move(text)});
  };
  if (protocol == Protocol::graphql || target.graphql) {
    const auto selector = target.graphql.value_or(GraphqlSelector{});
    const auto type = selector.type.value_or(GraphqlType::mutation);
    set_text("query", fmt::format("{} {{ {} }}", to_string(type),
                                  selector.field.empty() ? "example" : selector.field));
  }
  if (!is_json_rpc(protocol)) return body;
  std::string method = target.rpc_method;
  if (method.empty() && protocol == Protocol::a2a) method = "SendMessage";
  if (method.empty()) method = protocol == Protocol::mcp ? "tools/call" : "example";
  set_text("jsonrpc", "2.0");
  set_text("id", "1");
  set_text("method", method);
  if (method == "tools/call")
    set_text("params.name", target.tool.empty() ? "example" : target.tool);
  if (target.a2a_operation != A2aDecision::none) {
    set_text("params.message.parts[0].data.decision",
             target.a2a_operation == A2aDecision::approve ? "approve" : "reject");
  } else if (protocol == Protocol::a2a && method.starts_with("Send")) {
    set_text("params.message.parts[0].text", "example");
  }
  return body;
}

// Passes each variable of a sample GraphQL request to its root field, as an argument of that name.
void pass_variables_as_arguments(yaml::Node& body) {
  const yaml::Node* variables = body.find_member("variables");
  if (variables == nullptr || body.find_member("query") == nullptr) return;
  std::string arguments;
  for (const yaml::Member& variable : variables->members) {
    arguments += fmt::format("{0}{1}: ${1}", arguments.empty() ? "" : ", ", variable.key);
  }
  std::string& query = body.get_or_add_member("query").text;
  if (query.ends_with(" }") && !arguments.empty())
    query.insert(query.size() - 2, '(' + arguments + ')');
}

std::string fill_path(const std::optional<PathTemplate>& path,
                      const std::map<std::string, std::string>& values) {
  if (!path) return "/";
  std::string filled;
  auto name = path->names.begin();
  for (const SegmentPattern& segment : path->strict) {
    filled += '/';
    if (segment.is_multi_segment) {
      filled += "example";
      continue;
    }
    for (const std::string& literal : segment.literals) {
      if (&literal != &segment.literals.front()) {
        const auto value = values.find(*name++);
        filled += value == values.end() ? "1" : percent_encode(value->second);
      }
      for (const char c : literal)
        filled += (c & 0x80) != 0 ? percent_encode({&c, 1}) : std::string{c};
    }
  }
  return filled.empty() ? "/" : filled;
}

// Returns an entry with the most specific path and all selectors of `entries`.
Entry merge_targets(std::span<const Entry* const> entries) {
  Entry target;
  for (const Entry* entry : entries) {
    if (entry->path && (!target.path || entry->path->names.size() < target.path->names.size())) {
      target.path = entry->path;
    }
    if (target.rpc_method.empty()) target.rpc_method = instantiate_glob(entry->rpc_method);
    if (target.tool.empty()) target.tool = instantiate_glob(entry->tool);
    if (!target.git) target.git = entry->git;
    if (target.a2a_operation == A2aDecision::none) target.a2a_operation = entry->a2a_operation;
    if (!entry->graphql) continue;
    if (!target.graphql) target.graphql.emplace();
    if (!target.graphql->type) target.graphql->type = entry->graphql->type;
    if (target.graphql->field.empty())
      target.graphql->field = instantiate_glob(entry->graphql->field);
  }
  return target;
}

// `number` is read as a mixed-radix index, with one digit for each field.
SampleCall make_call(const Api& api, Method method, const Entry& target,
                     const std::map<std::string, CandidateValues>& fields, std::size_t number) {
  SampleCall call{api.name, {std::string(to_string(method))}};
  yaml::Node body =
      method == Method::post ? build_protocol_body(api.protocol, target) : yaml::Node{};
  std::map<std::string, std::string> placeholders;
  std::string query, git_ref = target.git ? instantiate_glob(target.git->ref) : "";
  for (const auto& [text, candidates] : fields) {
    const auto& value = candidates.values[number % candidates.values.size()];
    number /= candidates.values.size();
    if (!value) continue;
    const CallField& field = *candidates.field;
    switch (field.source) {
      case CallField::Source::body:
        set_body_value(body, field.path, *value);
        break;
      case CallField::Source::query:
        for (const auto& step : field.path.steps) {
          const auto key = step.kind == StepKind::wildcard ? "" : percent_encode(step.key);
          query += &step == &field.path.steps.front() ? "&" + key : "[" + key + "]";
        }
        query += '=' + percent_encode(value->text);
        break;
      case CallField::Source::graphql:
        set_body_value(body.get_or_add_member("variables"), field.path, *value);
        break;
      case CallField::Source::git:
        if (field.text == "git.ref") git_ref = value->text;
        break;
      case CallField::Source::header:
        call.request.headers.push_back({field.name, value->text});
        break;
      case CallField::Source::path:
        placeholders[field.name] = value->text;
        break;
      default:
        (field.source == CallField::Source::agent ? call.agent : call.requester) = value->text;
    }
  }
  call.request.target =
      fill_path(target.path, placeholders) + (query.empty() ? "" : '?' + query.substr(1));
  if (api.protocol == Protocol::git) {
    auto action = GitAction::update;
    for (const GitAction other : {GitAction::create, GitAction::delete_, GitAction::fetch}) {
      if (target.git && !target.git->has_action(action)) action = other;
    }
    if (!git_ref.starts_with("refs/"))
      git_ref.insert(0, git_ref.empty() ? "refs/heads/example" : "refs/heads/");
    convert_to_git_request(call.request, std::vector<SampleRefUpdate>{{action, git_ref}});
    return call;
  }
  if (api.protocol == Protocol::aws && !target.rpc_method.empty()) {
    call.request.headers.push_back({"X-Amz-Target", target.rpc_method});
  }
  if (target.graphql) pass_variables_as_arguments(body);
  if (body.kind != yaml::Node::Kind::null) call.request.body = yaml::to_json(body);
  assume_content_type(call.request);
  return call;
}

}  // namespace

std::optional<SampleCall> find_example(const Api& api, Method method,
                                       std::span<const Entry* const> entries,
                                       const std::function<bool(const SampleCall&)>& predicate) {
  std::map<std::string, CandidateValues> fields;
  for (const Entry* entry : entries) {
    for (const Condition& condition : entry->when) {
      CandidateValues& candidates = fields[condition.field.text];
      candidates.field = &condition.field;
      add_values(condition, candidates);
    }
  }
  std::size_t attempt_count = 1;
  for (auto& [text, candidates] : fields) {
    candidates.values.emplace_back();
    attempt_count = std::min(attempt_count * candidates.values.size(), max_attempts);
  }
  const Entry target = merge_targets(entries);
  for (std::size_t number = 0; number < attempt_count; ++number) {
    if (SampleCall call = make_call(api, method, target, fields, number); predicate(call))
      return call;
  }
  return std::nullopt;
}

}  // namespace holdpoint::policy
