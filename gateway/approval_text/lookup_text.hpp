#pragma once

#include <string_view>

#include "gateway/approval_text/approval_text.hpp"

namespace holdpoint::approval_text {

// Formats the member `lookups` of `approval`: each lookup's fields, then and now, or its failure.
Lines format_lookups(policy::Value approval, std::string_view indent);

// Returns a warning for each lookup that failed.
Lines format_lookup_warnings(policy::Value approval);

}  // namespace holdpoint::approval_text
