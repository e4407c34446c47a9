#pragma once

#include <string_view>

#include "policy/model/policy.hpp"

namespace holdpoint::policy {

// Whether a decoded parameter name is the page size: in any case, with or without `[…]` after it.
bool is_page_size_parameter(const Pagination& pagination, std::string_view name);

// Whether every page size in the query is from 1 to the cap.
bool are_page_sizes_valid(const Pagination& pagination, std::string_view query);

}  // namespace holdpoint::policy
