#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "gateway/sandbox/profile.hpp"
#include "policy/base/error.hpp"

namespace holdpoint::sandbox {

using Path = std::filesystem::path;

// The sandbox's file system: the host's, read-only, with exceptions.
struct MountPlan {
  std::vector<std::string> arguments;  // for bubblewrap
  std::vector<Path> writable_paths;    // canonical
  // Each is protected only by a mount point, which Linux detaches if the host replaces the file.
  std::vector<Path> guarded_paths;
};

// The first of `writable_paths` is the working directory. `executable` stays visible wherever it
// is. Fails if a writable path would expose a protected one.
[[nodiscard]] Expected<MountPlan> plan_mounts(const Profile& profile,
                                              const std::vector<Path>& writable_paths,
                                              const Path& executable);

// True if `path` equals `directory` or is beneath it. Both must be canonical.
bool is_within(const Path& path, const Path& directory);

}  // namespace holdpoint::sandbox
