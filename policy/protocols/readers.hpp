#pragma once

#include <initializer_list>
#include <string_view>

#include "policy/body/body_view.hpp"
#include "policy/body/document.hpp"
#include "policy/protocols/attributes.hpp"

// The parsers behind read_protocol_attributes. Each sets `attributes.error` for an invalid call.
namespace holdpoint::policy {

struct CallContent {
  std::string_view method, path, query;
  HeaderViews headers;
  const BodyView& body;
  bool reads_graphql_arguments = false;
  std::span<const std::string> response_secrets;
};

void read_json_rpc(const CallContent& call, ProtocolAttributes& attributes);
void read_a2a(const CallContent& call, ProtocolAttributes& attributes);
void read_mcp(const CallContent& call, ProtocolAttributes& attributes);
void read_graphql(const CallContent& call, ProtocolAttributes& attributes);
void read_git(const CallContent& call, ProtocolAttributes& attributes);

// Keeps an earlier error.
void set_error(ProtocolAttributes& attributes, std::string_view reason);

// Sets the JSON syntax error if the body looks like JSON, and otherwise the message `expected`.
void reject_non_json_body(const BodyView& body, std::string_view expected,
                          ProtocolAttributes& attributes);

// Returns the member `key`. Sets an error if it is repeated or also occurs in another letter case.
Value get_unique_member(Value object, std::string_view key, ProtocolAttributes& attributes);

// Sets an error if `object` has a key that is not in `keys`, or a repeated key.
void require_known_keys(Value object, std::initializer_list<std::string_view> keys,
                        ProtocolAttributes& attributes);

// Whether the query has a parameter of this name, in any case and with or without brackets.
bool has_parameter(std::string_view query, std::string_view name);

}  // namespace holdpoint::policy
