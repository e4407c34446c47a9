#include "gateway/runtime/descriptor_budget.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>

#include "gateway/net/event_loop.hpp"

namespace holdpoint::runtime {

Expected<DescriptorBudget> allocate_descriptors(std::size_t requested_agent_count,
                                                std::size_t threads) {
  constexpr std::size_t spare_descriptors = 120;  // the ledger, the log, and callers being refused
  constexpr std::size_t min_descriptors = 16;
  const std::size_t reserved = spare_descriptors + threads * EventLoop::descriptor_count;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  if (const std::size_t needed = reserved + 4 * min_descriptors; limit.rlim_max < needed) {
    return std::unexpected(Error{fmt::format(
        "with `threads: {}` the hard limit on open files must be at least {}, and it is {}",
        threads, needed, limit.rlim_max)});
  }
  const std::size_t files = limit.rlim_max - reserved;
  // A held caller needs no upstream socket, so agents get the most.
  const std::size_t agents = std::min(requested_agent_count, files / 3 * 2);
  const std::size_t approvers =
      std::max(min_descriptors, std::min(requested_agent_count / 4, files / 12));
  return DescriptorBudget{agents, approvers, files - agents - approvers};
}

}  // namespace holdpoint::runtime
