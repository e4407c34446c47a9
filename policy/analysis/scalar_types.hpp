#pragma once

#include "policy/yaml/diagnostics.hpp"
#include "policy/yaml/node.hpp"

namespace holdpoint::policy {

// Warns of scalars that YAML probably types differently than their author intends.
void check_scalar_types(const yaml::Node& root, yaml::Diagnostics& warnings);

}  // namespace holdpoint::policy
