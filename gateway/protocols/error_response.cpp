#include "gateway/protocols/error_response.hpp"

#include <fmt/format.h>

#include "gateway/protocols/aws_error.hpp"
#include "gateway/protocols/git_response.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::protocols {
namespace {

using policy::Protocol;
using policy::ProtocolAttributes;

// JSON-RPC leaves -32000 to -32099 to servers. MCP and A2A give a meaning to some from -32001 on.
constexpr int rpc_invalid_request = -32600, rpc_server_error = -32000;

// For clients that show one string: the code, the message and the approval id.
std::string format_error_text(const HttpError& error) {
  std::string text = fmt::format("{}: {}", error.code, error.message);
  if (error.approval && !text.contains(error.approval->approval_id)) {
    text += fmt::format(" (Approval {})", error.approval->approval_id);
  }
  return text;
}

void write_changes(JsonWriter& out, const HttpError& error) {
  if (!error.changes.empty()) out.write_key("changes").write_raw(error.changes);
}

void write_approval_reference(JsonWriter& out, const HttpError& error) {
  write_changes(out, error);
  if (!error.approval) return;
  const ApprovalReference& reference = *error.approval;
  out.write_key("approval").begin_object();
  out.write_field("approval_id", reference.approval_id).write_field("status", reference.status);
  out.write_field("expires_at", format_time(reference.expires_at))
      .write_field("url", reference.url)
      .end_object();
}

void write_details(JsonWriter& out, const HttpError& error) {
  out.begin_object().write_field("type", "holdpoint").write_field("code", error.code);
  write_approval_reference(out, error);
  out.end_object();
}

// Octokit shows `message`. Stripe and OpenAI show `error.message`, and Stripe treats a response
// without `error` as a success.
void write_plain(JsonWriter& out, const HttpError& error) {
  out.write_field("ok", false)
      .write_field("message", error.message)
      .write_key("error")
      .begin_object();
  out.write_field("type", "holdpoint")
      .write_field("code", error.code)
      .write_field("message", error.message);
  write_changes(out, error);
  write_approval_reference(out.end_object(), error);
}

void write_graphql(JsonWriter& out, const HttpError& error) {
  write_plain(out, error);
  out.write_key("errors").begin_array().begin_object().write_field("message", error.message);
  write_details(out.write_key("extensions"), error);
  out.end_object().end_array();
}

// kubectl prints "unknown" for a body that is not a Status object.
void write_kubernetes_status(JsonWriter& out, const HttpError& error) {
  std::string_view reason = error.status == 403 ? "Forbidden" : "";
  if (error.status == 401) reason = "Unauthorized";
  if (error.status == 429) reason = "TooManyRequests";
  out.write_field("kind", "Status")
      .write_field("apiVersion", "v1")
      .write_field("status", "Failure");
  out.write_field("reason", reason).write_field("code", error.status);
  write_details(out.write_field("message", format_error_text(error)).write_key("error"), error);
}

// Slack's clients and npm show only `error`, which must be a string.
void write_string_error(JsonWriter& out, const HttpError& error) {
  out.write_field("ok", false).write_field("error", format_error_text(error));
  write_approval_reference(out.write_field("message", error.message), error);
}

// No structuredContent: a client checks that against the tool's output schema, even on an error.
void write_tool_result(JsonWriter& out, const HttpError& error) {
  out.write_key("result")
      .begin_object()
      .write_field("resultType", "complete")
      .write_field("isError", true);
  out.write_key("content")
      .begin_array()
      .begin_object()
      .write_field("type", "text")
      .write_field("text", format_error_text(error));
  out.end_object().end_array().write_key("_meta").begin_object();
  write_details(out.write_key("holdpoint"), error);
  out.end_object().end_object();
}

// Returns the HTTP status.
int write_rpc(JsonWriter& out, const HttpError& error, const ProtocolAttributes& attributes) {
  const bool responds_to_request =
      !attributes.rpc_id.empty() && attributes.rpc_kind == policy::RpcKind::request;
  out.write_field("jsonrpc", "2.0")
      .write_key("id")
      .write_raw(responds_to_request ? attributes.rpc_id : "null");
  // An MCP client reads no body but a 200's, and signs in again on a 401.
  const bool is_mcp_request =
      attributes.protocol == Protocol::mcp && responds_to_request && error.status != 401;
  if (is_mcp_request && !attributes.tool.empty()) {
    write_tool_result(out, error);
    return 200;
  }
  const bool is_invalid = error.status == 400 || !attributes.error.empty();
  out.write_key("error").begin_object().write_field(
      "code", is_invalid ? rpc_invalid_request : rpc_server_error);
  write_details(out.write_field("message", error.message).write_key("data"), error);
  out.end_object();
  return is_mcp_request ? 200 : error.status;
}

void write_body(Response& response, const HttpError& error, const ProtocolAttributes& attributes,
                std::string_view user_agent) {
  JsonWriter out(response.body);
  out.begin_object();
  if (policy::is_json_rpc(attributes.protocol)) {
    response.status = write_rpc(out, error, attributes);
  } else if (attributes.protocol == Protocol::slack) {
    write_string_error(out, error);
    // Slack's client retries any other status for half an hour, but honors Retry-After on a 429.
    if (error.status != 429 || !error.retry_after) response.status = 200;
  } else if (attributes.protocol == Protocol::graphql) {
    write_graphql(out, error);
    // gh prints the messages of a 200 response, and the escaped body of any other.
    if (error.status == 403 && user_agent.starts_with("GitHub CLI")) response.status = 200;
  } else if (user_agent.starts_with("kubectl") || user_agent.contains(" kubernetes/")) {
    write_kubernetes_status(out, error);
  } else if (user_agent.starts_with("npm/") || user_agent.contains(" npm/")) {
    write_string_error(out, error);
  } else {
    write_plain(out, error);
  }
  out.end_object();
}

// The reason phrase is all that Python's clients show: "Approval Pending".
std::string format_reason_phrase(std::string_view code) {
  std::string phrase(code);
  for (std::size_t i = 0; i < phrase.size(); ++i) {
    if (code[i] == '_') phrase[i] = ' ';
    if (i == 0 || code[i - 1] == '_') phrase[i] = static_cast<char>(code[i] & ~0x20);
  }
  return phrase;
}

}  // namespace

Response render_error(const HttpError& error, const ProtocolAttributes& attributes,
                      std::string_view user_agent) {
  const bool is_git = attributes.protocol == Protocol::git || user_agent.starts_with("git/");
  Response response{.status = error.status, .headers = {{"Content-Type", "application/json"}}};
  if (attributes.protocol == Protocol::aws) {
    std::string exception_name = format_reason_phrase(error.code);
    std::erase(exception_name, ' ');
    write_aws_error(response, error, exception_name, attributes.aws_error_format);
  } else if (is_git) {
    response = render_git_error(error, format_error_text(error), attributes.git.get());
  } else {
    write_body(response, error, attributes, user_agent);
  }
  if (response.status == 403) response.reason = format_reason_phrase(error.code);
  Headers& headers = response.headers;
  headers.push_back({"Holdpoint-Code", std::string(error.code)});
  if (error.approval) headers.push_back({"Holdpoint-Approval", error.approval->approval_id});
  if (error.status == 401) {
    // git sends a key from the URL or a credential helper only after a Basic challenge.
    headers.push_back(
        {"WWW-Authenticate", fmt::format(R"({} realm="holdpoint")", is_git ? "Basic" : "Bearer")});
  }
  if (error.status == 407) headers.push_back({"Proxy-Authenticate", R"(Basic realm="holdpoint")"});
  if (error.retry_after) {
    headers.push_back({"Retry-After", std::to_string(error.retry_after->count())});
  }
  // An SDK may try again by itself only when waiting helps and nothing can have been sent.
  const bool may_retry = error.code == "rate_limited" || error.code == "ledger_unavailable" ||
                         (error.code == "upstream_failed" && !error.approval);
  if (!may_retry) {
    headers.push_back({"X-Should-Retry", "false"});
    headers.push_back({"Stripe-Should-Retry", "false"});
  }
  return response;
}

}  // namespace holdpoint::protocols
