#pragma once

#include <string_view>
#include <vector>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include "policy/base/error.hpp"
#include "policy/body/document.hpp"

namespace holdpoint::policy {

inline constexpr std::size_t max_graphql_bytes = std::size_t{4} << 20;

enum class GraphqlType : std::uint8_t { query, mutation, subscription };
inline constexpr std::array<std::string_view, 3> graphql_type_names = {"query", "mutation",
                                                                       "subscription"};

constexpr std::string_view to_string(GraphqlType type) {
  return graphql_type_names[static_cast<std::size_t>(type)];
}

struct GraphqlField {
  GraphqlType type = GraphqlType::query;
  std::string name;
  // A JSON object, with variables substituted. Empty if it was not requested or is indeterminate.
  std::string arguments;
  auto operator<=>(const GraphqlField&) const = default;
};

// The root fields of the operation that `operation_name` picks (empty: the only one), under their
// own names and through fragments. A field that a directive may skip still counts.
// If `variables` is given (an absent value means none), also sets each field's `arguments`.
// Selecting one of `secret_fields` at any depth is an error, since an alias would evade masking.
[[nodiscard]] Expected<std::vector<GraphqlField>> parse_graphql_root_fields(
    std::string_view document, std::string_view operation_name,
    std::optional<Value> variables = std::nullopt, std::span<const std::string> secret_fields = {});

// An argument, a field of an input object, or a variable with a default. Both point into the
// document.
struct GraphqlArgument {
  std::string_view name, literal;
};

// In the order in which they begin. None if the document is not valid.
std::vector<GraphqlArgument> parse_graphql_arguments(std::string_view document);

}  // namespace holdpoint::policy
