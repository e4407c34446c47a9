#pragma once

#include <vector>

#include "policy/model/policy.hpp"
#include "policy/yaml/fields.hpp"

// Each function reads one part of the file and reports its errors. After an error, the returned
// value must not be used.
namespace holdpoint::policy {

// Denials, gates and budgets are restrictions. In those, another tool's syntax is a load error.
enum class EntryKind : std::uint8_t { allow, restriction };

std::vector<Condition> read_conditions(const yaml::Value& when);
// The protocol keys of `api` must be set already.
std::vector<Entry> read_entries(const std::vector<yaml::Value>& items, const Api& api,
                                EntryKind kind);
std::vector<Rule> read_rules(const yaml::Value& approval, const Api& api);
// The rules of `api` must be set already.
std::vector<Budget> read_budgets(const yaml::Value& list, const Api& api);
Auth read_auth(const yaml::Fields& api);
// Does not resolve operation ids, build the index or compute hashes.
Api read_api(const yaml::Value& value);

}  // namespace holdpoint::policy
