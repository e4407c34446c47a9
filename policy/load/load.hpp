#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "policy/base/error.hpp"
#include "policy/model/policy.hpp"

namespace holdpoint::yaml {
struct Node;
}

namespace holdpoint::policy {

// Any error rejects the whole file. The message has one `file:line:column: message` line for each
// error. Reads no environment variable.
[[nodiscard]] Expected<std::shared_ptr<const Policy>> load_policy(
    const std::filesystem::path& file);

// As load_policy, for a parsed tree. `file` is used in messages and to locate `openapi` files.
[[nodiscard]] Expected<std::shared_ptr<const Policy>> compile_policy(
    const yaml::Node& root, const std::filesystem::path& file);

// Returns the reason that `name` is not a valid API name, or an empty string.
std::string validate_api_name(std::string_view name);

}  // namespace holdpoint::policy
