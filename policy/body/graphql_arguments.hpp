#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

#include "policy/body/document.hpp"

namespace holdpoint::policy {

// The variables of one GraphQL operation.
struct GraphqlVariables {
  Value values;                                           // the request's "variables" object
  std::map<std::string_view, std::string_view> defaults;  // the literal of each default value
  // A variable may be used many times, so the output of all conversions together is limited.
  std::size_t remaining_bytes = 0;
};

// Converts a syntactically valid argument list, such as `(id: $id, force: true)`, to a JSON object
// with variables substituted. Returns an empty string if a variable is given twice or the output
// exceeds `variables.remaining_bytes`.
std::string convert_graphql_arguments(std::string_view argument_list, GraphqlVariables& variables);

}  // namespace holdpoint::policy
