#pragma once

#include <filesystem>
#include <optional>

namespace holdpoint::runtime {

// Returns the size of the CPU affinity mask, or the CPU quota if that is less.
unsigned count_usable_cpus();

// Returns the lowest CPU quota of this process's cgroups (version 1 or 2) and their ancestors,
// rounded up to whole CPUs. `root` contains proc/ and sys/.
std::optional<unsigned> read_cpu_quota(const std::filesystem::path& root);

}  // namespace holdpoint::runtime
