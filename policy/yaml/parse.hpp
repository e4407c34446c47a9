#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "policy/yaml/diagnostics.hpp"
#include "policy/yaml/node.hpp"

// The strict YAML parser for all user-written files.
namespace holdpoint::yaml {

inline constexpr std::size_t max_bytes = std::size_t{32} << 20U;
inline constexpr std::size_t max_depth = 100;
// The limit on alias expansion. Each value counts as 64 bytes plus its text.
inline constexpr std::size_t max_alias_bytes = std::size_t{32} << 20U;

// Returns the text that positions refer to: UTF-8 with no BOM and with LF line endings.
[[nodiscard]] std::optional<std::string> decode_text(std::string_view bytes,
                                                     Diagnostics& diagnostics);

// Parses one document in UTF-8 or UTF-16, with any line ending. An empty document is a null node.
// Returns nullopt and adds to `diagnostics` for repeated keys, custom tags, unclosed or curly
// quotes, tab indentation, a second document, or an exceeded limit.
[[nodiscard]] std::optional<Node> parse_document(std::string_view bytes, Diagnostics& diagnostics);

// As parse. An unreadable file is reported as a diagnostic.
[[nodiscard]] std::optional<Node> parse_file(const std::filesystem::path& file,
                                             Diagnostics& diagnostics);

}  // namespace holdpoint::yaml
