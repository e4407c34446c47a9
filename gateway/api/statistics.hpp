#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "gateway/approvals/approval_filter.hpp"

namespace holdpoint::api {

// The body of GET /approvals/statistics. Without `filter.since` the period starts at the oldest
// sample, and without `filter.until` it ends just after `now`.
std::string format_statistics(const std::vector<approvals::OutcomeSample>& samples,
                              const approvals::ApprovalFilter& filter, std::size_t bucket_count,
                              Time now);

}  // namespace holdpoint::api
