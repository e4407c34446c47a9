#include "policy/evaluation/call_log.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "policy/base/encoding.hpp"
#include "policy/body/json.hpp"
#include "policy/evaluation/sample_call.hpp"
#include "policy/match/pagination.hpp"
#include "policy/protocols/a2a.hpp"

namespace holdpoint::policy {
namespace {

LoggedCall read_logged_call(Value line) {
  const auto get_text = [&](std::string_view key) {
    return std::string(line[key].is_string() ? line[key].get_text() : "");
  };
  LoggedCall call{.api = get_text("api"),
                  .method = get_text("method"),
                  .path = get_text("path"),
                  .agent = get_text("agent"),
                  .requester = get_text("requester"),
                  .rpc_method = get_text("rpc_method"),
                  .tool = get_text("tool"),
                  .has_body = line["body_bytes"] && line["body_bytes"].get_text() != "0",
                  .method_override = static_cast<bool>(line["method_override"]),
                  .verdict = get_text("verdict"),
                  .deciders = get_text("deciders")};
  for (const Value name : line["query"].get_items()) call.query.emplace_back(name.get_text());
  return call;
}

SampleCall rebuild_call(const LoggedCall& logged, Protocol protocol) {
  SampleCall call{logged.api, {logged.method, logged.path}, logged.agent, logged.requester};
  char separator = '?';
  for (const std::string& name : logged.query) {
    call.request.target += std::exchange(separator, '&') + percent_encode(name) + "=1";
  }
  if (logged.rpc_method.empty()) return call;
  if (protocol == Protocol::aws) {
    call.request.target = logged.path;  // the query's placeholder value for Action would conflict
    call.request.headers.push_back({"X-Amz-Target", logged.rpc_method});
    return call;
  }
  JsonWriter json(call.request.body);
  json.begin_object().write_field("jsonrpc", "2.0").write_field("method", logged.rpc_method);
  if (protocol != Protocol::mcp || !logged.rpc_method.starts_with("notifications/")) {
    json.write_field("id", 1);
  }
  json.write_key("params")
      .begin_object()
      .write_field("name", logged.tool)
      .write_key("message")
      .write_raw("{}");
  json.end_object().end_object();
  assume_content_type(call.request);
  return call;
}

std::string_view find_missing_input(const Api& api, const LoggedCall& call,
                                    const Verdict& verdict) {
  using Cause = Verdict::Cause;
  if (verdict.cause == Cause::method || verdict.cause == Cause::path) return {};
  // The gateway may deny a call without reading its body, so body_bytes may be 0.
  const bool may_have_body =
      call.has_body || (call.verdict == "deny" && call.method != "GET" && call.method != "HEAD");
  const bool may_decide =
      api.protocol == Protocol::a2a && is_a2a_send(verdict.attributes.lenient_rpc_method);
  const Protocol protocol = verdict.attributes.protocol;
  if (may_decide || protocol == Protocol::graphql || protocol == Protocol::git ||
      verdict.cause == Cause::protocol || (verdict.tested.body && may_have_body)) {
    return "body";
  }
  if (verdict.tested.headers) return "headers";
  const auto is_page_size = [&](const std::string& name) {
    return api.pagination && is_page_size_parameter(*api.pagination, name);
  };
  if ((verdict.tested.query && !call.query.empty()) ||
      (verdict.kind != Verdict::Kind::deny && std::ranges::any_of(call.query, is_page_size))) {
    return "query values";
  }
  return {};
}

}  // namespace

std::string LogTotals::format_warning() const {
  if (unreadable == 0) return {};
  return fmt::format("left out {} of the log's lines as not JSON, the first being line {}",
                     unreadable, first_unreadable_line);
}

Expected<LogTotals> read_call_log(const std::filesystem::path& file,
                                  const std::function<void(const LoggedCall&)>& visit) {
  std::ifstream stream(file);
  LogTotals totals;
  bool any_readable = false;
  std::int64_t number = 0;
  for (std::string line; std::getline(stream, line);) {
    ++number;
    if (ascii::trim(line).empty()) continue;
    const auto document = parse_json(line);
    if (!document || !document->get_root().is_object()) {
      if (totals.unreadable++ == 0) totals.first_unreadable_line = number;
      continue;
    }
    any_readable = true;
    const LoggedCall call = read_logged_call(document->get_root());
    if (call.verdict.empty()) continue;
    ++totals.evaluated;
    visit(call);
  }
  if (!stream.eof()) return std::unexpected(Error{file.string() + ": cannot read the call log"});
  if (totals.unreadable > 0 && !any_readable) {
    return std::unexpected(
        Error{file.string() + ": not a call log, which is one JSON object a line, in UTF-8"});
  }
  return totals;
}

Reevaluation reevaluate_call(const Policy& policy, const LoggedCall& call) {
  if (call.method_override) {
    return {{.cause = Verdict::Cause::method_override, .reason = "it has a _method field"}};
  }
  const Api* api = policy.find_api(call.api);
  Reevaluation result{
      evaluate_call(policy, rebuild_call(call, api != nullptr ? api->protocol : Protocol::http))};
  if (api != nullptr) result.missing_input = find_missing_input(*api, call, result.verdict);
  return result;
}

}  // namespace holdpoint::policy
