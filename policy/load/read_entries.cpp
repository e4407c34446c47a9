#include <fmt/core.h>

#include <re2/re2.h>
#include <algorithm>

#include "policy/base/printable.hpp"
#include "policy/load/readers.hpp"
#include "policy/load/value_readers.hpp"
#include "policy/protocols/a2a.hpp"

namespace holdpoint::policy {
namespace {

void read_rpc(const yaml::Fields& fields, Protocol protocol, Entry& entry) {
  const auto method =
      get_if_allowed(fields, "rpc_method", is_json_rpc(protocol), "protocol: jsonrpc, a2a or mcp");
  entry.rpc_method = read_matching(method, get_rpc_method_syntax(),
                                   "a letter and up to 63 more letters, digits or _ / . *");
  const bool a2a = protocol == Protocol::a2a;
  if (a2a && is_a2a_legacy_name(entry.rpc_method)) {
    method.report_error(fmt::format("is an A2A 0.3 name; write {}, which covers both",
                                    get_a2a_current_name(entry.rpc_method)));
  }

  const auto decision = get_if_allowed(fields, "a2a_operation", a2a, "protocol: a2a");
  if (const auto rejects = decision.read_choice<bool>({"approve", "reject"})) {
    entry.a2a_operation = *rejects ? A2aDecision::reject : A2aDecision::approve;
    if (entry.rpc_method != "SendMessage" && entry.rpc_method != "SendStreamingMessage") {
      method.report_error("beside a2a_operation must be SendMessage or SendStreamingMessage");
    }
  }

  entry.tool =
      read_name(get_if_allowed(fields, "tool", protocol == Protocol::mcp, "protocol: mcp"));
  if (!entry.tool.empty() && entry.rpc_method != "tools/call") {
    method.report_error("beside tool must be tools/call, or be left out");
  }
}

void read_aws_selector(const yaml::Fields& fields, const Api& api, Entry& entry) {
  static const RE2 name("[A-Za-z0-9*]+");
  const auto operation =
      get_if_allowed(fields, "aws_operation", api.protocol == Protocol::aws, "protocol: aws");
  if (!operation) return;
  entry.is_aws_operation = true;
  entry.rpc_method =
      read_matching(operation, name, "an operation's name without a prefix, such as DeleteTable");
  constexpr std::array<std::string_view, 16> rest_services = {
      "amplify", "apigateway",        "backup", "batch",       "bedrock", "cloudfront",
      "eks",     "elasticfilesystem", "es",     "execute-api", "iot",     "kafka",
      "lambda",  "route53",           "s3",     "scheduler"};
  if (std::ranges::contains(rest_services, api.auth.aws.service)) {
    operation.report_error(
        fmt::format("never matches: {} is a REST service, whose calls do not name an operation; "
                    "use path, methods and conditions on the query",
                    api.auth.aws.service));
  }
}

std::optional<GraphqlSelector> read_graphql(const yaml::Value& value) {
  static const RE2 name("[A-Za-z_*][A-Za-z0-9_*]*");
  const yaml::Fields fields = value.read_map({"type", "field"});
  if (!fields) return std::nullopt;
  if (!fields.has_key("type") && !fields.has_key("field"))
    fields.report_error("needs type, field or both");
  GraphqlSelector selector{.field = read_matching(fields["field"], name, "a root field's name")};
  if (const auto type = fields["type"].read_choice_index(graphql_type_names)) {
    selector.type = static_cast<GraphqlType>(*type);
  }
  return selector;
}

std::optional<GitSelector> read_git_selector(const yaml::Value& value) {
  const yaml::Fields fields = value.read_map({"ref", "action"});
  if (!fields) return std::nullopt;
  const yaml::Value ref = fields["ref"], action = fields["action"];
  if (!ref && !action) fields.report_error("needs ref, action or both");
  GitSelector selector{.ref = read_name(ref)};
  if (!action) selector.actions.set().reset(std::to_underlying(GitAction::fetch));
  const bool is_list = action.has_kind(yaml::Node::Kind::list);
  for (const auto& item : is_list ? action.read_nonempty_list() : std::vector{action}) {
    if (const auto index = item.read_choice_index(git_action_names)) selector.actions.set(*index);
  }
  if (selector.ref.empty()) return selector;
  if (selector.has_action(GitAction::fetch)) {
    ref.report_error("may not be given with action: fetch, which requests objects and not refs");
  }
  std::string sample = selector.ref.starts_with('*') ? "refs/" + selector.ref : selector.ref;
  std::ranges::replace(sample, '*', 'x');
  if (!sample.starts_with("refs/")) {
    ref.report_error("must be a full ref name, such as " +
                     quote_text("refs/heads/" + selector.ref));
  } else if (!is_valid_git_ref(sample)) {
    ref.report_error(quote_text(selector.ref) + " is not a valid ref name; * is the only wildcard");
  }
  return selector;
}

// Under protocol: git, a path is compared with the repository's path, which has no ".git" suffix.
void normalize_repository_path(const yaml::Value& value, std::optional<PathTemplate>& path) {
  static const RE2 service(R"((?i)/(?:git-(?:receive|upload)-pack|info/refs)/?$)");
  static const RE2 suffix(R"((?i)/?\.git(/\*\*)?/?$)");
  std::string text = path->text;
  if (RE2::PartialMatch(text, service)) {
    value.report_error(
        "must be the repository's path with protocol: git; select operations with git: {action}");
  } else if (RE2::Replace(&text, suffix, R"(\1)")) {
    if (auto parsed = PathTemplate::parse(text.empty() ? "/" : text)) path = std::move(*parsed);
  }
}

// On an http API, a GraphQL entry applies to `graphql.path` only.
void bind_to_graphql_path(const yaml::Value& value, const PathTemplate& endpoint, Entry& entry) {
  if (entry.path && entry.path->strict != endpoint.strict) {
    value.report_error(fmt::format("beside graphql must be {}, or be left out", endpoint.text));
  }
  entry.path = endpoint;
  entry.is_path_fixed = true;
}

// Reports syntax that would make a restriction match less than its author intends.
void check_restriction_syntax(const yaml::Fields& fields, const Entry& entry) {
  static const RE2 foreign_name(R"([?|^$\[\]{}()\\,]|\.\+|(?:^|[_/-])\.\*)");
  if (const auto message = entry.path ? describe_foreign_syntax(entry.path->text) : "";
      !message.empty()) {
    fields["path"].report_error(quote_text(entry.path->text) + ' ' + message);
  }
  const auto check_name = [&](std::string_view key, const std::string& name) {
    if (!RE2::PartialMatch(name, foreign_name)) return;
    fields[key].report_error(fmt::format(
        "has {}, but takes no regular expression or list; write * for any characters, and one "
        "entry for each alternative",
        quote_text(name)));
  };
  check_name("tool", entry.tool);
  check_name("rpc_method", entry.rpc_method);
  if (entry.git) check_name("git", entry.git->ref);
}

Entry read_entry(const yaml::Value& value, const Api& api, EntryKind kind) {
  if (value.has_kind(yaml::Node::Kind::scalar)) {
    const auto& text = value.get_node()->text;
    value.report_error(fmt::format("must be a map; did you mean {{{}: {}}}?",
                                   text.starts_with('/') ? "path" : "operationId",
                                   quote_text(text)));
    return {};
  }
  const yaml::Fields fields =
      value.read_map({"operationId", "path", "methods", "rpc_method", "a2a_operation", "tool",
                      "graphql", "git", "aws_operation", "when", "summary"});
  Entry entry{.at = value.get_position(), .operation_id = read_name(fields["operationId"])};
  if (fields.has_key("methods")) entry.methods = read_methods(fields["methods"], false);
  entry.path = read_template(fields["path"]);
  read_rpc(fields, api.protocol, entry);
  read_aws_selector(fields, api, entry);
  const bool is_git = api.protocol == Protocol::git;
  entry.graphql = read_graphql(
      get_if_allowed(fields, "graphql", api.protocol == Protocol::graphql || api.graphql_path,
                     "protocol: graphql, or an API that has graphql: {path}"));
  entry.git = read_git_selector(get_if_allowed(fields, "git", is_git, "protocol: git"));
  if (kind == EntryKind::restriction) check_restriction_syntax(fields, entry);
  if (is_git && entry.path) normalize_repository_path(fields["path"], entry.path);
  if (entry.graphql && api.graphql_path) {
    bind_to_graphql_path(fields["path"], *api.graphql_path, entry);
  }
  if (fields.has_key("when")) entry.when = read_conditions(fields["when"]);
  entry.summary = read_summary(fields["summary"]);
  entry.unresolved = !entry.operation_id.empty() && !entry.path && !entry.is_named() && !entry.git;

  const std::size_t non_selector_count =
      std::size_t{fields.has_key("methods")} + std::size_t{fields.has_key("summary")};
  if (fields && value.get_node()->members.size() == non_selector_count) {
    fields.report_error("must say which calls it means, with a key such as path or operationId");
  }
  return entry;
}

}  // namespace

std::vector<Entry> read_entries(const std::vector<yaml::Value>& items, const Api& api,
                                EntryKind kind) {
  std::vector<Entry> entries;
  entries.reserve(items.size());
  for (const yaml::Value& item : items) entries.push_back(read_entry(item, api, kind));
  return entries;
}

}  // namespace holdpoint::policy
