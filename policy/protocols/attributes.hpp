#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "policy/base/message.hpp"
#include "policy/body/graphql_document.hpp"
#include "policy/protocols/aws.hpp"
#include "policy/protocols/git.hpp"
#include "policy/protocols/protocol.hpp"

namespace holdpoint::policy {

class BodyView;

enum class RpcKind : std::uint8_t { none, request, notification, response };
enum class A2aDecision : std::uint8_t { none, approve, reject };

// The protocol-level attributes of a call. A string that does not apply to the call is empty.
struct ProtocolAttributes {
  Protocol protocol = Protocol::http;
  // If set, the call violates the protocol and must be denied. The other members hold what could
  // be parsed, so that the error response can still carry the call's id.
  std::string error;

  RpcKind rpc_kind = RpcKind::none;
  std::string rpc_id;  // as JSON text: 7 or "7"
  // For allows. An exact A2A 0.3 name is translated.
  std::string rpc_method;
  // For denials and gates, which compare it without case. A 0.3 name in any case is translated.
  std::string lenient_rpc_method;

  // MCP: the name in `tools/call`, however that method is cased.
  std::string tool;
  // MCP: starts, keeps or ends a session, lists, notifies or responds. Denials and gates apply.
  bool needs_no_allow_entry = false;
  // MCP: the client expects a task (`params.task`), and so cannot parse a tool result.
  bool expects_mcp_task = false;
  // MCP: a POST of the HTTP+SSE transport, whose client reads the body only of an HTTP error.
  bool uses_sse_transport = false;
  // MCP: this message declares the capability `elicitation.url`.
  bool offers_url_elicitation = false;
  // MCP: the call answers the server's own `input_required` result.
  bool continues_mcp_call = false;
  // GraphQL: an automatic persisted query with only a hash. `error` is set.
  bool lacks_persisted_document = false;

  A2aDecision a2a_decision = A2aDecision::none;
  bool a2a_legacy = false;  // the method had a 0.3 name

  // The root fields of every operation that will run, sorted and deduplicated.
  std::vector<GraphqlField> graphql_fields;

  std::shared_ptr<const GitRequest> git;  // null unless the call is a smart HTTP request

  AwsErrorFormat aws_error_format = AwsErrorFormat::json;  // set only to render an error
};

// `path` is relative to the API's base URL. Does no work for http and slack. Sets
// GraphqlField::arguments only if `reads_graphql_arguments` is true.
ProtocolAttributes read_protocol_attributes(Protocol protocol, std::string_view method,
                                            std::string_view path, std::string_view query,
                                            HeaderViews headers, const BodyView& body,
                                            bool reads_graphql_arguments = false,
                                            std::span<const std::string> response_secrets = {});

}  // namespace holdpoint::policy
