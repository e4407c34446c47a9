#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace holdpoint::secret_masking {

// The strings to mask for a base URL with this path: each segment that looks like a token, or else
// the whole path if a segment is long enough to be a passphrase.
std::vector<std::string> find_path_secrets(std::string_view path);

}  // namespace holdpoint::secret_masking
