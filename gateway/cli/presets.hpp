#pragma once

#include <expected>
#include <filesystem>
#include <span>
#include <string>

#include "gateway/cli/command.hpp"
#include "policy/edit/preset.hpp"

// The files of examples/presets, which `holdpoint policy add` and `holdpoint init` copy into a
// policy.
namespace holdpoint::cli {

// The beginning of every new policy file.
inline constexpr std::string_view empty_policy =
    R"(# What agents may call, and which calls wait for a person. Anything not granted here is denied.
# Check an edit with `holdpoint policy check`.
apis:
)";

// `prefix`, followed by the presets' names.
std::string format_preset_help(std::string_view prefix);

// The policy in `file`, or a new one if the file does not exist, with the named presets added.
// Writes nothing. An error has already been printed.
[[nodiscard]] std::expected<policy::ExtendedPolicy, Exit> extend_policy(
    const std::filesystem::path& file, std::span<const std::string> preset_names,
    const Arguments& arguments);

// Tells the user which environment variables the added APIs need.
std::string format_variable_hint(const policy::ExtendedPolicy& extended);

Command make_policy_add_command();

}  // namespace holdpoint::cli
