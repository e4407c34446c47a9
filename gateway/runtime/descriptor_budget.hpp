#pragma once

#include <cstddef>

#include "policy/base/error.hpp"

namespace holdpoint::runtime {

// Separate descriptor limits, so that exhausting one does not affect the others.
struct DescriptorBudget {
  std::size_t agents, approvers, upstreams;
};

// Raises RLIMIT_NOFILE to its hard limit. Call it before creating the event loops.
[[nodiscard]] Expected<DescriptorBudget> allocate_descriptors(std::size_t requested_agent_count,
                                                              std::size_t threads);

}  // namespace holdpoint::runtime
