#include "policy/protocols/attributes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "policy/base/unicode.hpp"
#include "policy/body/body_view.hpp"
#include "policy/body/form.hpp"
#include "policy/body/form_tree.hpp"
#include "policy/body/json.hpp"
#include "policy/protocols/readers.hpp"

namespace holdpoint::policy {

void set_error(ProtocolAttributes& attributes, std::string_view reason) {
  if (attributes.error.empty()) attributes.error = reason;
}

void reject_non_json_body(const BodyView& body, std::string_view expected,
                          ProtocolAttributes& attributes) {
  if (!looks_like_json(body.get_bytes())) return set_error(attributes, expected);
  const auto parsed = parse_json(body.get_bytes());
  if (parsed) return set_error(attributes, expected);
  set_error(attributes, "the body is not valid JSON: " + parsed.error().message);
}

Value get_unique_member(Value object, std::string_view key, ProtocolAttributes& attributes) {
  if (const auto member = object.find_unique_member(key)) return *member;
  set_error(attributes, fmt::format("\"{}\" is given twice, or in another case", key));
  return object[key];
}

void require_known_keys(Value object, std::initializer_list<std::string_view> keys,
                        ProtocolAttributes& attributes) {
  for (const Member member : object.get_members()) {
    if (std::ranges::find(keys, member.key) == keys.end()) {
      return set_error(attributes,
                       fmt::format("the message may contain only {}", fmt::join(keys, ", ")));
    }
  }
  for (const std::string_view key : keys) get_unique_member(object, key, attributes);
}

bool has_parameter(std::string_view query, std::string_view name) {
  bool found = false;
  for_each_parameter(query, [&](std::string_view given, std::string_view) {
    found = found || equals_caseless(get_top_level_name(given), name);
  });
  return found;
}

ProtocolAttributes read_protocol_attributes(Protocol protocol, std::string_view method,
                                            std::string_view path, std::string_view query,
                                            HeaderViews headers, const BodyView& body,
                                            bool reads_graphql_arguments,
                                            std::span<const std::string> response_secrets) {
  ProtocolAttributes attributes{.protocol = protocol};
  if (!reads_body(protocol)) return attributes;
  const CallContent call{method,          path, query, headers, body, reads_graphql_arguments,
                         response_secrets};
  if (protocol == Protocol::graphql) read_graphql(call, attributes);
  if (protocol == Protocol::git) read_git(call, attributes);
  if (is_json_rpc(protocol)) read_json_rpc(call, attributes);
  if (protocol == Protocol::a2a) read_a2a(call, attributes);
  if (protocol == Protocol::mcp) read_mcp(call, attributes);
  return attributes;
}

}  // namespace holdpoint::policy
