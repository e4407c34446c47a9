#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "gateway/config/config.hpp"

// Edits the `keys` list in the text of holdpoint.yaml, and preserves every other line. Each result
// is parsed again to verify that it has exactly the expected keys. An insertion needs a valid file,
// and a removal one that parse_keys() accepts.
namespace holdpoint::config {

// Generates a secret, stores its hash in `key`, and returns the secret.
std::string generate_key_secret(Key& key);

// Such as {person: bob, roles: [ops], sha256: "…"}
std::string to_yaml(const Key& key);

[[nodiscard]] Expected<std::string> insert_key_line(std::string_view text, const Config& config,
                                                    const Key& key);
[[nodiscard]] Expected<std::string> remove_key_line(std::string_view text, const Config& config,
                                                    std::size_t index);

}  // namespace holdpoint::config
