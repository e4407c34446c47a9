#pragma once

#include <string>
#include <string_view>

namespace holdpoint::policy {

// Returns the last member name of `path`, in lower case and without indexes.
std::string get_leaf_name(std::string_view path);

// Whether a number with the leaf name `name` is a quantity. An upper bound on an identifier would
// admit other accounts, so a number is a quantity only if its name says so.
bool is_quantity_name(std::string_view name, bool is_in_summary);

}  // namespace holdpoint::policy
