#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "policy/base/error.hpp"

namespace holdpoint {

// The error names the file and the cause.
[[nodiscard]] Expected<std::string> read_file(const std::filesystem::path& file);

// Atomic and durable: a reader sees either the old or the new content. A symbolic link is followed,
// and an existing file keeps its permissions; a new one gets `mode`.
[[nodiscard]] Expected<void> write_file(const std::filesystem::path& file, std::string_view text,
                                        int mode = 0644);

}  // namespace holdpoint
