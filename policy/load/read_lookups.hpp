#pragma once

#include <vector>

#include "policy/model/lookup.hpp"
#include "policy/yaml/fields.hpp"

namespace holdpoint::policy {

// Reads a rule's `lookups`, and reports its errors.
std::vector<Lookup> read_lookups(const yaml::Value& value);

}  // namespace holdpoint::policy
