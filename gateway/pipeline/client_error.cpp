#include "gateway/pipeline/client_error.hpp"

#include "gateway/pipeline/resource_metadata.hpp"

namespace holdpoint::pipeline {

Response render_error_for_client(const RequestContext& call, const HttpError& error) {
  policy::ProtocolAttributes attributes = call.verdict.attributes;
  // These MCP clients need a JSON-RPC error: one cannot parse a tool result, and the other reads
  // the body only with an HTTP error status.
  if (attributes.expects_mcp_task) attributes.tool.clear();
  if (attributes.uses_sse_transport) attributes.protocol = policy::Protocol::jsonrpc;
  Response response =
      protocols::render_error(error, attributes, call.stream.get_header("User-Agent").value_or(""));
  if (response.status == 401) add_resource_metadata_url(call, response);

  // Apollo reads the errors of a non-2xx response only under this media type.
  constexpr std::string_view graphql_type = "application/graphql-response+json";
  if (attributes.lacks_persisted_document) {
    // On this error, the client repeats the query with its document.
    response.status = 200;
    response.reason.clear();
    response.body = R"({"errors":[{"message":"PersistedQueryNotFound",)"
                    R"("extensions":{"code":"PERSISTED_QUERY_NOT_FOUND"}}]})";
  } else if (attributes.protocol == policy::Protocol::graphql &&
             call.stream.get_header("Accept").value_or("").contains(graphql_type)) {
    set_header(response.headers, "Content-Type", std::string(graphql_type));
  }
  return response;
}

}  // namespace holdpoint::pipeline
