#include <algorithm>

#include "policy/base/encoding.hpp"
#include "policy/base/unicode.hpp"
#include "policy/body/body_view.hpp"
#include "policy/protocols/readers.hpp"

namespace holdpoint::policy {
namespace {

// A task can only come from a call that the policy allowed. `tasks/list` is not here, since it can
// return other callers' tasks.
constexpr std::string_view mcp_session_methods[] = {
    "initialize",   "server/discover",  "subscriptions/listen",
    "ping",         "logging/setLevel", "tools/list",
    "prompts/list", "resources/list",   "resources/templates/list",
    "tasks/get",    "tasks/result",     "tasks/update",
    "tasks/cancel",
};

// A GET or DELETE has no body that identifies it as MCP, so it is limited to MCP endpoint paths.
bool is_mcp_endpoint(std::string_view path) {
  return path.empty() || path == "/" || path.ends_with("/mcp") || path.ends_with("/mcp/") ||
         path == "/sse";
}

std::string decode_mcp_header(std::string_view value) {
  constexpr std::string_view open = "=?base64?", close = "?=";
  if (!value.starts_with(open) || !value.substr(open.size()).ends_with(close)) {
    return std::string(value);
  }
  value.remove_prefix(open.size());
  value.remove_suffix(close.size());
  return from_base64(value).value_or("");
}

// Since the 2026 revision, a router may act on these headers without reading the body.
void check_mirror_headers(HeaderViews headers, ProtocolAttributes& attributes) {
  for (const auto& [name, value] : headers) {
    if (ascii::iequals(name, "mcp-method") && value != attributes.rpc_method) {
      set_error(attributes, "the Mcp-Method header differs from the body's method");
    }
    if (ascii::iequals(name, "mcp-name") && !attributes.tool.empty() &&
        decode_mcp_header(value) != attributes.tool) {
      set_error(attributes, "the Mcp-Name header differs from the body's tool");
    }
  }
}

void read_mcp_tool(Value request, ProtocolAttributes& attributes) {
  const Value name = get_unique_member(request["params"], "name", attributes);
  const std::u32string characters = decode_code_points(name.get_text());
  if (!name.is_string() || characters.empty() || is_whitespace(characters.front()) ||
      is_whitespace(characters.back()) || std::ranges::any_of(characters, is_control)) {
    return set_error(attributes, "\"params.name\" must be the name of a tool");
  }
  attributes.tool = name.get_text();
}

void read_client_features(const CallContent& call, ProtocolAttributes& attributes) {
  const Value params = call.body.get_json_root()["params"];
  const Value capabilities = attributes.rpc_method == "initialize"
                                 ? params["capabilities"]
                                 : params["_meta"]["io.modelcontextprotocol/clientCapabilities"];
  attributes.offers_url_elicitation = capabilities["elicitation"]["url"].is_object();
  attributes.continues_mcp_call = params["requestState"] || params["inputResponses"];
  attributes.expects_mcp_task = params["task"].is_object();
  attributes.uses_sse_transport =
      (has_parameter(call.query, "sessionId") || has_parameter(call.query, "session_id")) &&
      !find_header(call.headers, "Accept").value_or("").contains("text/event-stream");
}

}  // namespace

void read_mcp(const CallContent& call, ProtocolAttributes& attributes) {
  switch (attributes.rpc_kind) {
    case RpcKind::none:
      attributes.needs_no_allow_entry =
          (call.method == "GET" || call.method == "DELETE") && is_mcp_endpoint(call.path);
      return;
    case RpcKind::notification:
      // A server may execute any method that is sent without an id, and only omit the response.
      if (!attributes.rpc_method.starts_with("notifications/"))
        set_error(attributes, "a request needs an \"id\"");
      attributes.needs_no_allow_entry = true;
      break;
    case RpcKind::response:
      attributes.needs_no_allow_entry = true;
      break;
    case RpcKind::request:
      read_client_features(call, attributes);
      attributes.needs_no_allow_entry =
          std::ranges::count(mcp_session_methods, attributes.rpc_method) > 0;
      if (equals_caseless(attributes.rpc_method, "tools/call"))
        read_mcp_tool(call.body.get_json_root(), attributes);
      break;
  }
  check_mirror_headers(call.headers, attributes);
}

}  // namespace holdpoint::policy
