#pragma once

#include <expected>
#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "policy/edit/rule_edit.hpp"

namespace holdpoint::policy {

struct ExtendedPolicy {
  std::string bytes;  // the whole new file, with the old one's BOM and line endings
  std::string added_text;
  std::vector<std::string> api_names;
  std::set<std::string> variable_names;  // the environment variables that the added APIs read
};

// Appends the APIs of each preset to `apis` in the policy `bytes`, which may have no API yet. A
// preset is the text of a policy whose first line is `apis:`. Writes nothing. The result is a valid
// policy that contains every line of `bytes`.
[[nodiscard]] std::expected<ExtendedPolicy, EditError> add_presets(
    std::string_view bytes, const std::filesystem::path& file,
    std::span<const std::string_view> presets);

}  // namespace holdpoint::policy
