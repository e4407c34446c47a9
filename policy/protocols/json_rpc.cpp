#include <fmt/format.h>

#include "policy/base/unicode.hpp"
#include "policy/body/body_view.hpp"
#include "policy/body/json.hpp"
#include "policy/protocols/readers.hpp"

namespace holdpoint::policy {
namespace {

bool is_rpc_id(Value id) {
  return id.is_string() || (id.get_type() == Value::Type::number &&
                            id.get_text().find_first_of(".eE") == std::string_view::npos);
}

void read_rpc_method(Value message, ProtocolAttributes& attributes) {
  require_known_keys(message, {"jsonrpc", "id", "method", "params"}, attributes);
  const Value method = message["method"], params = message["params"];
  if (!method.is_string() || method.get_text().empty() || has_whitespace(method.get_text()) ||
      method.get_text().find('\0') != std::string_view::npos) {
    return set_error(attributes, "\"method\" must be a name without whitespace");
  }
  attributes.lenient_rpc_method = attributes.rpc_method = method.get_text();
  if (params && !params.is_object() && !params.is_array()) {
    set_error(attributes, "\"params\" must be an object or an array");
  }
}

// A client displays an error response only if it has the request's id.
void read_id_of_broken_request(const BodyView& body, ProtocolAttributes& attributes) {
  const auto repaired = parse_json(replace_lone_surrogates(body.get_bytes()));
  if (!repaired || !repaired->get_root()["method"] || !is_rpc_id(repaired->get_root()["id"]))
    return;
  attributes.rpc_kind = RpcKind::request;
  attributes.rpc_id = to_json(repaired->get_root()["id"]);
}

}  // namespace

void read_json_rpc(const CallContent& call, ProtocolAttributes& attributes) {
  if (call.method != "POST") {
    if (!call.body.empty() || has_parameter(call.query, "method")) {
      set_error(attributes,
                fmt::format("a {} carries no body and no \"method\" parameter", call.method));
    }
    return;
  }
  const Value message = call.body.get_json_root();
  if (message.is_array())
    return set_error(attributes, "a batch is not accepted: send one message a call");
  if (!message.is_object()) {
    read_id_of_broken_request(call.body, attributes);
    return reject_non_json_body(call.body, "the body must be one JSON-RPC object", attributes);
  }
  const Value id = message["id"];
  if (is_rpc_id(id)) attributes.rpc_id = to_json(id);
  // Only MCP clients send notifications and responses.
  const bool is_mcp = attributes.protocol == Protocol::mcp;
  if (is_mcp && !message["method"] && (message["result"] || message["error"])) {
    attributes.rpc_kind = RpcKind::response;
    require_known_keys(message, {"jsonrpc", "id", "result", "error"}, attributes);
  } else {
    attributes.rpc_kind = is_mcp && !id ? RpcKind::notification : RpcKind::request;
    read_rpc_method(message, attributes);
  }
  if (attributes.rpc_kind == RpcKind::request && attributes.rpc_id.empty()) {
    set_error(attributes, "\"id\" must be a string or an integer");
  }
  if (const Value version = message["jsonrpc"];
      !version.is_string() || version.get_text() != "2.0") {
    set_error(attributes, R"("jsonrpc" must be "2.0")");
  }
  if (has_parameter(call.query, "method"))
    set_error(attributes, "\"method\" is also given in the query");
}

}  // namespace holdpoint::policy
