#include "gateway/runtime/cpus.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <map>
#include <string>

#include "policy/base/file.hpp"

namespace holdpoint::runtime {
namespace {

TEST(CpuQuota, IsMinimumOverAncestorCgroups) {
  const struct {
    const char* name;
    std::string groups;
    std::map<std::string, std::string> files;
    std::optional<unsigned> cpus;
  } rows[] = {
      {"no files", "", {}, std::nullopt},
      {"no limit", "0::/\n", {{"cpu.max", "max 100000\n"}}, std::nullopt},
      {"a container", "0::/\n", {{"cpu.max", "200000 100000\n"}}, 2},
      {"part of a CPU", "0::/\n", {{"cpu.max", "10000 100000\n"}}, 1},
      {"a slice above a service",
       "0::/a.slice/b:c.service\n",
       {{"a.slice/cpu.max", "250000 100000\n"}, {"a.slice/b:c.service/cpu.max", "400000 50000\n"}},
       3},
      {"version 1, with the container's group at the top",
       "4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f\n0::/docker/1f\n",
       {{"cpu,cpuacct/cpu.cfs_quota_us", "400000\n"},
        {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}},
       4},
      {"version 1, with no limit",
       "1:cpu:/\n",
       {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}},
       std::nullopt}};
  const auto root =
      std::filesystem::path(testing::TempDir()) / ("cpus-" + std::to_string(getpid()));
  const auto write_fixture_file = [](const std::filesystem::path& file, std::string_view text) {
    create_directories(file.parent_path());
    ASSERT_TRUE(write_file(file, text));
  };
  for (const auto& row : rows) {
    if (!row.groups.empty()) write_fixture_file(root / "proc/self/cgroup", row.groups);
    for (const auto& [name, text] : row.files)
      write_fixture_file(root / "sys/fs/cgroup" / name, text);
    EXPECT_EQ(read_cpu_quota(root), row.cpus) << row.name;
    remove_all(root);
  }
}

}  // namespace
}  // namespace holdpoint::runtime
