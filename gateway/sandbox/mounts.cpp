#include "gateway/sandbox/mounts.hpp"

#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <ranges>
#include <set>

#include "policy/base/ascii.hpp"

namespace holdpoint::sandbox {
namespace {

namespace fs = std::filesystem;

constexpr std::array home_credential_stores{
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".oci", ".netrc", ".git-credentials",
    ".npmrc", ".yarnrc.yml", ".pypirc", ".pgpass", ".my.cnf", ".vault-token", ".password-store",
    ".s3cfg", ".boto", ".terraformrc", ".terraform.d/credentials.tfrc.json", ".cargo/credentials",
    ".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml", ".claude/.credentials.json",
    ".codex/auth.json", ".gemini/oauth_creds.json", ".cache/huggingface/token",
    ".local/share/keyrings", ".pki", ".mozilla", ".Xauthority",
    // These record the keys of `export` commands.
    ".bash_history", ".zsh_history", ".local/share/fish/fish_history"};
// Under ~/.config and XDG_CONFIG_HOME.
constexpr std::array config_credential_stores{
    "gh", "hub",    "glab-cli", "git/credentials",      "gcloud",        "doctl",    "stripe",
    "op", "rclone", "sops",     "containers/auth.json", "google-chrome", "chromium", "mozilla"};
// Each holds one or more paths, separated by colons.
constexpr std::array credential_path_variables{"KUBECONFIG",
                                               "AWS_SHARED_CREDENTIALS_FILE",
                                               "AWS_WEB_IDENTITY_TOKEN_FILE",
                                               "GH_CONFIG_DIR",
                                               "GOOGLE_APPLICATION_CREDENTIALS",
                                               "CLOUDSDK_CONFIG",
                                               "AZURE_CONFIG_DIR",
                                               "DOCKER_CONFIG",
                                               "GNUPGHOME",
                                               "NETRC",
                                               "PGPASSFILE"};

std::string get_variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::set<Path> list_credential_stores() {
  std::set<Path> stores, homes{get_variable("HOME")}, configs{get_variable("XDG_CONFIG_HOME")};
  if (const passwd* user = ::getpwuid(::getuid())) homes.insert(user->pw_dir);
  for (const auto& home : homes) {
    for (const auto* name : home_credential_stores) stores.insert(home / name);
    configs.insert(home / ".config");
  }
  for (const auto& config : configs) {
    for (const auto* name : config_credential_stores) stores.insert(config / name);
  }
  for (const auto* name : credential_path_variables) {
    ascii::for_each_item(get_variable(name), ':',
                         [&](std::string_view path) { stores.emplace(path); });
  }
  std::erase_if(stores, [](const Path& path) { return !path.is_absolute(); });
  return stores;
}

// Returns an empty path if `path` does not exist or cannot be reached.
Path resolve_path(const Path& path) {
  std::error_code error;
  return fs::canonical(path, error);
}

class MountPlanner {
 public:
  MountPlanner() {
    for (const auto* directory : {"/tmp", "/var/tmp", "/run"}) {
      if (const auto path = resolve_path(directory); !path.empty()) mounts_[path] = Mount::tmpfs;
    }
    mounts_["/dev"] = Mount::dev;
    mounts_["/proc"] = Mount::proc;
    // CI systems often put the home directory under /tmp.
    const Path home = resolve_path(get_variable("HOME"));
    if (!home.empty() && get_access(home) == Access::none && !is_within(home, "/dev") &&
        !is_within(home, "/proc")) {
      mounts_.try_emplace(home, Mount::read_only);
    }
  }

  Expected<void> add_writable(const Path& requested) {
    const Path path = resolve_path(requested);
    if (path.empty()) return make_error("cannot make {} writable: it does not exist", requested);
    if (path == "/" || path == "/run" || is_within(path, "/dev") || is_within(path, "/proc") ||
        is_within(path, "/sys")) {
      return make_error("cannot make {} writable: that would defeat the sandbox", path);
    }
    mounts_[path] = Mount::writable;
    plan_.writable_paths.push_back(path);
    return {};
  }

  Expected<void> hide_credential_store(const Path& store) {
    const Path path = resolve_path(store);
    if (path.empty()) return {};
    if (auto checked = check_not_writable(path); !checked) return checked;
    if (get_access(path) == Access::none) return {};
    mounts_[path] = Mount::mask;
    pin_ancestors(path);  // under another name, the store would be visible in the next run
    return {};
  }

  // Shell start-up files are in the home directory, so running there by mistake must not make it
  // writable. Call this after adding the explicit writable paths.
  Expected<void> add_working_directory(const Path& directory) {
    const Path home = resolve_path(get_variable("HOME"));
    if (!home.empty() && directory != "/" && is_within(home, directory) &&
        get_access(home) != Access::write) {
      return make_error(
          "the working directory {} contains your home directory; change to a project's "
          "directory, or give --write .",
          directory);
    }
    return add_writable(directory);
  }

  // git runs hooks outside the sandbox later. An explicit writable mount takes precedence.
  void protect_git_hooks() {
    for (const auto& directory : plan_.writable_paths) {
      const Path hooks = resolve_path(directory / ".git/hooks");
      if (hooks.empty() || get_access(hooks) != Access::write) continue;
      mounts_.try_emplace(hooks, Mount::read_only);
      pin_ancestors(hooks);
    }
  }

  // `file` need not exist: SQLite's journal, for example, may be created later.
  Expected<void> protect_file(const Path& file, bool is_secret) {
    if (auto checked = check_symbolic_links(file, 0); !checked) return checked;
    const Path directory = resolve_path(file.parent_path());
    if (directory.empty()) return {};
    for (const Path& path : std::set{directory / file.filename(), resolve_path(file)}) {
      if (path.empty()) continue;
      if (auto checked = check_not_writable(path); !checked) return checked;
      const Access access = get_access(path.parent_path());
      if (access == Access::none || (access == Access::read && !is_secret)) continue;
      if (access == Access::read && path.parent_path() != "/") {
        omitted_files_.insert(path);
      } else {
        cover_file(path, is_secret ? Mount::mask : Mount::read_only);
      }
    }
    return {};
  }

  MountPlan build_plan(const Path& executable) {
    std::set<Path> rebuilt_directories;
    for (const auto& file : omitted_files_) rebuilt_directories.insert(file.parent_path());
    for (const auto& directory : rebuilt_directories) rebuild_directory(directory);
    if (get_access(executable) != Access::read) mounts_[executable] = Mount::read_only;
    pin_ancestors(executable);

    plan_.arguments = {"--ro-bind", "/", "/"};
    // The map's order puts each directory before its contents.
    for (const auto& [path, mount] : mounts_)
      plan_.arguments.append_range(to_arguments(path, mount));
    for (const auto& directory : rebuilt_directories) {
      plan_.arguments.append_range(std::array<std::string, 2>{"--remount-ro", directory});
    }
    return std::move(plan_);
  }

 private:
  enum class Mount : std::uint8_t { writable, read_only, symlink, mask, tmpfs, rebuilt, dev, proc };
  enum class Access : std::uint8_t { none, read, write };

  static std::unexpected<Error> make_error(fmt::format_string<std::string> format,
                                           const Path& path) {
    return std::unexpected(Error{fmt::format(format, path.string())});
  }

  // The command's access to the host's file at `path`, given the mounts so far.
  [[nodiscard]] Access get_access(Path path) const {
    for (; path.has_relative_path(); path = path.parent_path()) {
      const auto found = mounts_.find(path);
      if (found == mounts_.end()) continue;
      if (found->second == Mount::writable) return Access::write;
      return found->second == Mount::read_only || found->second == Mount::rebuilt ? Access::read
                                                                                  : Access::none;
    }
    return Access::read;
  }

  [[nodiscard]] Expected<void> check_not_writable(const Path& protected_path) const {
    for (const auto& path : plan_.writable_paths) {
      if (is_within(path, protected_path)) {
        return make_error("cannot make {} writable: it holds credentials or the gateway's own data",
                          path);
      }
    }
    return {};
  }

  // A mount cannot cover a symbolic link, so the command could redirect one in a writable
  // directory.
  [[nodiscard]] Expected<void> check_symbolic_links(const Path& file, int depth) const {
    constexpr int max_link_depth = 40;
    for (Path path = file; path.has_relative_path() && depth < max_link_depth;
         path = path.parent_path()) {
      std::error_code error;
      const Path target = fs::read_symlink(path, error);
      if (error) continue;
      const Path directory = resolve_path(path.parent_path());
      if (get_access(directory) == Access::write) {
        return make_error(
            "the gateway reads its files through the symbolic link {}, which the command could "
            "replace; move it out of the writable directories",
            path);
      }
      if (auto checked = check_symbolic_links(directory / target, depth + 1); !checked)
        return checked;
    }
    return {};
  }

  // A mount point cannot be renamed, so each writable ancestor becomes one. Returns them.
  std::vector<Path> pin_ancestors(const Path& file) {
    std::vector<Path> ancestors;
    for (Path path = file.parent_path(); get_access(path.parent_path()) == Access::write;
         path = path.parent_path()) {
      mounts_.try_emplace(path, Mount::writable);
      ancestors.push_back(path);
    }
    return ancestors;
  }

  void cover_file(const Path& file, Mount mount) {
    if (!resolve_path(file).empty()) {
      Mount& current = mounts_.try_emplace(file, mount).first->second;
      if (mount == Mount::mask) current = mount;
    }
    plan_.guarded_paths.push_back(file);
    plan_.guarded_paths.append_range(pin_ancestors(file));
  }

  // Replaces `directory` with a tmpfs that holds its current entries except the secrets. A secret
  // that the host rotates or creates later then stays invisible.
  void rebuild_directory(const Path& directory) {
    mounts_[directory] = Mount::rebuilt;
    std::error_code error;
    for (const auto& entry : fs::directory_iterator(directory, error)) {
      if (omitted_files_.contains(entry.path())) {
        mounts_.erase(entry.path());
      } else {
        mounts_.try_emplace(entry.path(),
                            entry.is_symlink(error) ? Mount::symlink : Mount::read_only);
      }
    }
  }

  static std::vector<std::string> to_arguments(const Path& path, Mount mount) {
    std::error_code error;
    switch (mount) {
      case Mount::writable:
        return {"--bind", path, path};
      case Mount::read_only:
        return {"--ro-bind-try", path, path};
      case Mount::symlink:
        return {"--symlink", fs::read_symlink(path, error), path};
      case Mount::mask:
        // bubblewrap mounts with `nodev`, so opening the file fails with EACCES.
        if (!fs::is_directory(path, error)) return {"--ro-bind", "/dev/null", path};
        return {"--tmpfs", path};
      case Mount::dev:
        return {"--dev", path};
      case Mount::proc:
        return {"--proc", path};
      default:
        return {"--tmpfs", path};
    }
  }

  std::map<Path, Mount> mounts_;
  std::set<Path> omitted_files_;
  MountPlan plan_;
};

}  // namespace

bool is_within(const Path& path, const Path& directory) {
  return std::ranges::mismatch(directory, path).in1 == directory.end();
}

Expected<MountPlan> plan_mounts(const Profile& profile, const std::vector<Path>& writable_paths,
                                const Path& executable) {
  MountPlanner planner;
  Expected<void> result;
  const auto for_each = [&](auto&& paths, auto action) {
    for (const auto& path : paths) result = result.and_then([&] { return action(path); });
  };
  for_each(writable_paths | std::views::drop(1),
           [&](const Path& path) { return planner.add_writable(path); });
  result = result.and_then([&] { return planner.add_working_directory(writable_paths.front()); });
  planner.protect_git_hooks();
  for_each(list_credential_stores(),
           [&](const Path& path) { return planner.hide_credential_store(path); });
  for_each(profile.secret_files,
           [&](const Path& path) { return planner.protect_file(path, true); });
  for_each(profile.read_only_files,
           [&](const Path& path) { return planner.protect_file(path, false); });
  return result.transform([&] { return planner.build_plan(executable); });
}

}  // namespace holdpoint::sandbox
