#include <algorithm>

#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/body/body_view.hpp"
#include "policy/body/form.hpp"
#include "policy/body/graphql_document.hpp"
#include "policy/body/json.hpp"
#include "policy/protocols/readers.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::size_t max_root_fields = 1000;

// `variables` is the request's "variables" member.
void add_root_fields(const CallContent& call, std::string_view document,
                     std::string_view operation_name, Value variables,
                     ProtocolAttributes& attributes) {
  Document decoded;
  // In a query string or a form, the variables object is encoded as JSON text.
  if (call.reads_graphql_arguments && variables.is_string()) {
    if (auto json = parse_json(variables.get_text())) {
      decoded = std::move(*json);
      variables = decoded.get_root();
    }
  }
  const bool are_variables_readable =
      !variables || variables.is_object() || variables.get_type() == Value::Type::null;
  auto fields = parse_graphql_root_fields(document, operation_name,
                                          call.reads_graphql_arguments && are_variables_readable
                                              ? std::optional(variables)
                                              : std::nullopt,
                                          call.response_secrets);
  if (!fields) return set_error(attributes, fields.error().message);
  auto& sorted = attributes.graphql_fields;
  for (GraphqlField& field : *fields) {
    const auto position = std::ranges::lower_bound(sorted, field);
    if (position == sorted.end() || *position != field) sorted.insert(position, std::move(field));
    if (sorted.size() > max_root_fields) {
      return set_error(attributes, "the call has over 1000 root fields");
    }
  }
}

// A server may run the stored document that the hash names in place of `query`.
void check_persisted_query(Value query, Value extensions, ProtocolAttributes& attributes) {
  Document decoded;
  if (extensions.is_string()) {
    if (auto json = parse_json(extensions.get_text())) decoded = std::move(*json);
    extensions = decoded.get_root();
  }
  const Value persisted = get_unique_member(extensions, "persistedQuery", attributes);
  const Value hash = get_unique_member(persisted, "sha256Hash", attributes);
  if (!hash) return;
  attributes.lacks_persisted_document = !query.is_string() || query.get_text().empty();
  if (!attributes.lacks_persisted_document &&
      !ascii::iequals(hash.get_text(), to_hex(compute_sha256(query.get_text())))) {
    set_error(attributes, "extensions.persistedQuery.sha256Hash is not the SHA-256 of \"query\"");
  }
}

void read_graphql_request(const CallContent& call, Value request, ProtocolAttributes& attributes) {
  // Any other key may refer to a persisted document, which the gateway cannot inspect.
  require_known_keys(request, {"query", "operationName", "variables", "extensions"}, attributes);
  const Value query = request["query"], name = request["operationName"];
  if (const Value extensions = request["extensions"])
    check_persisted_query(query, extensions, attributes);
  if (!query.is_string())
    return set_error(attributes, "\"query\" must contain the GraphQL document itself");
  if (name && !name.is_string() && name.get_type() != Value::Type::null) {
    return set_error(attributes, "\"operationName\" must be a string");
  }
  add_root_fields(call, query.get_text(), name.is_string() ? name.get_text() : "",
                  request["variables"], attributes);
}

void read_graphql_form(const CallContent& call, const Fields& form,
                       ProtocolAttributes& attributes) {
  if (form.is_ambiguous || !form.ambiguous_names.empty()) {
    return set_error(attributes,
                     "servers would not agree on the parameters: percent-encode each value");
  }
  // In variables[a]=1 every value is a string, and servers differ on whether they read it.
  if (call.reads_graphql_arguments && form.document.get_root()["variables"].is_object()) {
    return set_error(attributes, "the parameter \"variables\" must be JSON text");
  }
  read_graphql_request(call, form.document.get_root(), attributes);
}

}  // namespace

void read_graphql(const CallContent& call, ProtocolAttributes& attributes) {
  const BodyView& body = call.body;
  if (body.empty()) {
    if (!call.query.empty()) read_graphql_form(call, parse_query(call.query), attributes);
    return;
  }
  // Some servers prefer the URL's parameters to the body's.
  const std::string_view request_parameters[] = {
      "query", "operationName", "variables", "extensions", "id", "documentId", "doc_id", "queryId"};
  if (std::ranges::any_of(request_parameters,
                          [&](auto name) { return has_parameter(call.query, name); })) {
    return set_error(attributes, "the GraphQL request is given in both the URL and the body");
  }
  const auto content_type = get_media_type(find_header(call.headers, "content-type").value_or(""));
  if (ascii::iequals(content_type, "application/graphql")) {
    return add_root_fields(call, body.get_bytes(), "", {}, attributes);
  }
  if (body.get_kind() == BodyView::Kind::form)
    return read_graphql_form(call, body.get_fields(), attributes);
  // Parsed as a form, the same bytes could contain a different request.
  if (body.get_type().format == BodyType::Format::form &&
      has_parameter(body.get_bytes(), "query")) {
    return set_error(attributes, "the body is JSON, but its Content-Type says that it is a form");
  }
  const Value root = body.get_json_root();
  if (root.is_object()) return read_graphql_request(call, root, attributes);
  if (root.get_items().empty())
    return reject_non_json_body(body, "the body must be a GraphQL request in JSON", attributes);
  for (const Value request : root.get_items()) {
    if (attributes.error.empty()) read_graphql_request(call, request, attributes);
  }
}

}  // namespace holdpoint::policy
