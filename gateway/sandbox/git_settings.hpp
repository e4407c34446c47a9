#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace holdpoint::sandbox {

// The hooks and configuration lines that could make git run a program or use another server, for
// the repository at each of `directories`. `git diff` shows none of them, and .git/config must stay
// writable for `git checkout --track` and `git push -u`. Each item is a line to display.
std::set<std::string> list_git_settings(const std::vector<std::filesystem::path>& directories);

// Like list_git_settings, but omits `known_settings`. It comments out each other line that could
// name a program, renames each other file that cannot be read, and marks their items as disabled.
std::set<std::string> disable_new_git_settings(
    const std::vector<std::filesystem::path>& directories,
    const std::set<std::string>& known_settings);

}  // namespace holdpoint::sandbox
