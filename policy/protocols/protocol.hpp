#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace holdpoint::policy {

enum class Protocol : std::uint8_t { http, jsonrpc, a2a, mcp, graphql, slack, git, aws };

inline constexpr std::array<std::string_view, 8> protocol_names = {
    "http", "jsonrpc", "a2a", "mcp", "graphql", "slack", "git", "aws"};

constexpr std::string_view to_string(Protocol protocol) {
  return protocol_names[static_cast<std::size_t>(protocol)];
}

constexpr bool is_json_rpc(Protocol protocol) {
  return protocol == Protocol::jsonrpc || protocol == Protocol::a2a || protocol == Protocol::mcp;
}

// Whether the verdict depends on the body, regardless of its content type.
constexpr bool reads_body(Protocol protocol) {
  return is_json_rpc(protocol) || protocol == Protocol::graphql || protocol == Protocol::git;
}

}  // namespace holdpoint::policy
