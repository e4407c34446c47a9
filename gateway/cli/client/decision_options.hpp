#pragma once

#include <string>
#include <vector>

#include "policy/base/error.hpp"
#include "policy/body/document.hpp"

// Converts the values of --set and --when to the JSON of a decision, and conditions back to text.
namespace holdpoint::cli {

// Each assignment is `PATH=VALUE`. A value gets the JSON type that its field has in `approval`.
[[nodiscard]] Expected<std::string> build_changes(const std::vector<std::string>& assignments,
                                                  policy::Value approval);

// Each condition is `FIELD TEST VALUE`. A value that is not JSON is a string.
[[nodiscard]] Expected<std::string> build_when(const std::vector<std::string>& conditions);

// Returns the conditions in the syntax of --when, joined by "and", and escaped for a terminal.
std::string format_when(policy::Value when);

}  // namespace holdpoint::cli
