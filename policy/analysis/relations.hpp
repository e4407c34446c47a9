#pragma once

#include <string_view>

#include "policy/model/policy.hpp"

// Relations between entries over all possible calls. They are conservative: "includes" may give
// false negatives, and "may overlap" false positives. The caller compares methods separately.
namespace holdpoint::policy {

// Whether `entry` is never a definite match for a call on which `reference` is indeterminate.
bool is_indeterminate_whenever(const Entry& entry, const Entry& reference);

bool may_overlap(const Entry& a, const Entry& b, bool encoded_slashes);

// Whether `broad` matches every call that `narrow` does, as an allow entry or as a restriction.
// `broad` must come from EntryIndex::find_broader(narrow), which has already compared the paths of
// entries that are not named.
bool allow_includes(const Entry& broad, const Entry& narrow);
bool restriction_includes(const Entry& broad, const Entry& narrow);
bool conditions_include(const Entry& broad, const Entry& narrow);

// The RPC method that the entry names or implies, or empty.
std::string_view get_rpc_method(const Entry& entry);

}  // namespace holdpoint::policy
