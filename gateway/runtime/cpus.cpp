#include "gateway/runtime/cpus.hpp"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include "policy/base/ascii.hpp"
#include "policy/base/file.hpp"

namespace holdpoint::runtime {
namespace {

std::string read_trimmed_file(const std::filesystem::path& file) {
  const auto text = read_file(file);
  return text ? std::string(ascii::trim(*text)) : "";
}

// A cgroup with no limit has the quota "max" or -1.
std::optional<unsigned> read_group_quota(const std::filesystem::path& group, bool version_2) {
  const std::string line = version_2 ? read_trimmed_file(group / "cpu.max")
                                     : read_trimmed_file(group / "cpu.cfs_quota_us") + ' ' +
                                           read_trimmed_file(group / "cpu.cfs_period_us");
  const auto time =
      ascii::parse_integer<std::uint64_t>(ascii::split_once(line, ' ').first).value_or(0);
  const auto period =
      ascii::parse_integer<std::uint64_t>(ascii::split_once(line, ' ').second).value_or(0);
  if (time == 0 || period == 0) return std::nullopt;
  return static_cast<unsigned>(std::min<std::uint64_t>((time + period - 1) / period, CPU_SETSIZE));
}

}  // namespace

std::optional<unsigned> read_cpu_quota(const std::filesystem::path& root) {
  std::optional<unsigned> min_quota;
  // Each line is "number:controllers:/group", with no controllers in version 2.
  ascii::for_each_item(read_trimmed_file(root / "proc/self/cgroup"), '\n',
                       [&](std::string_view line) {
                         const auto [controllers, name] =
                             ascii::split_once(ascii::split_once(line, ':').second, ':');
                         const auto mount = root / "sys/fs/cgroup" / controllers;
                         // A container may mount only its own cgroup, at the root, so missing
                         // directories are skipped.
                         for (auto group = std::filesystem::path(name).relative_path();;
                              group = group.parent_path()) {
                           const auto quota = read_group_quota(mount / group, controllers.empty());
                           if (quota && (!min_quota || quota < min_quota)) min_quota = quota;
                           if (group.empty()) break;
                         }
                       });
  return min_quota;
}

unsigned count_usable_cpus() {
  cpu_set_t allowed;
  const unsigned cpus =
      ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  return std::min(cpus, read_cpu_quota("/").value_or(cpus));
}

}  // namespace holdpoint::runtime
