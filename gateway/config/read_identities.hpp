#pragma once

#include "gateway/config/config.hpp"
#include "policy/yaml/fields.hpp"

namespace holdpoint::config {

// Reads `keys`, `people`, the role lists, `jwt`, `inbox` and `token_exchange`. `config.file` must
// be set.
void read_identities(const yaml::Fields& root, Config& config);

}  // namespace holdpoint::config
