#pragma once

#include <cstdio>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/body/document.hpp"

// Terminal input and output of `holdpoint approvals`. Text from agents is always escaped.
namespace holdpoint::cli {

// Prints the complete call.
void print_card(std::FILE* to, policy::Value approval);

// Prints `json` on one line, with non-ASCII characters escaped.
void print_ascii_json(std::string_view json);

// Pads every column but the last to its widest cell.
void print_columns(const std::vector<std::vector<std::string>>& rows);

// Prints `question` on stderr and returns the answer in lower case, or nullopt at end of input.
// Discards terminal input typed before the question.
std::optional<std::string> prompt_user(std::string_view question);

}  // namespace holdpoint::cli
