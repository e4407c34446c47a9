#pragma once

#include <span>
#include <string_view>

// Text files that are compiled into the executable. embed.cmake generates the definitions.
namespace holdpoint {

struct EmbeddedFile {
  std::string_view name, content;
};

// gateway/inbox/web and openapi.yaml.
std::span<const EmbeddedFile> get_inbox_files();
// The policies in examples/presets, sorted by name.
std::span<const EmbeddedFile> get_preset_files();

}  // namespace holdpoint
