#pragma once

#include <vector>

#include <string>
#include <string_view>
#include "policy/body/document.hpp"

namespace holdpoint::policy {

// The A2A 1.0 name for this 0.3 name in any case, or empty.
std::string_view get_a2a_current_name(std::string_view legacy_name);
// Whether this is exactly a 0.3 name.
bool is_a2a_legacy_name(std::string_view name);

// Whether this A2A 1.0 method, in any case, sends a message.
bool is_a2a_send(std::string_view method);

// Returns the A2A 1.0 methods that a denial or a gate on the glob `pattern` covers indirectly:
// through a 0.3 name, or as the streaming variant of a covered method.
std::vector<std::string> find_implied_a2a_methods(std::string_view pattern);

// The `data` of each part of an A2A message that decides an approval.
std::vector<Value> find_decision_data(Value message);

}  // namespace holdpoint::policy
