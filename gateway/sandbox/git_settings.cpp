#include "gateway/sandbox/git_settings.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "policy/base/ascii.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/file.hpp"

namespace holdpoint::sandbox {
namespace {

constexpr std::uintmax_t max_git_config_bytes = std::uintmax_t{1} << 20U;

// Whether everyday git commands write `line` in `section`, and it names no program. git would join
// the next line to one that ends in a backslash, so that `section` could be wrong after it.
bool is_routine_git_setting(std::string_view section, std::string_view line) {
  constexpr std::array<std::string_view, 4> initial_keys{"repositoryformatversion", "filemode",
                                                         "bare", "logallrefupdates"};
  if (line.ends_with('\\') || line.contains('[')) return false;
  return section.starts_with("[branch \"") || section == "[user]" ||
         (section == "[core]" &&
          std::ranges::contains(initial_keys, ascii::split_once(line, ' ').first));
}

// `git remote add` writes these. They name a server, and no program.
bool is_remote_git_setting(std::string_view section, std::string_view line) {
  static const RE2 setting(R"((url = (https?://|git@)|fetch = \+?refs/)[\w.:/@*~-]+)");
  return section.starts_with("[remote \"") && RE2::FullMatch({line.data(), line.size()}, setting);
}

// With `known_settings`, adds only the other settings, and disables them.
class GitSettingsScan {
 public:
  explicit GitSettingsScan(const std::set<std::string>* known_settings)
      : known_settings_(known_settings) {}

  std::set<std::string> scan_repositories(const std::vector<std::filesystem::path>& directories) {
    for (const auto& directory : directories) {
      // `.git` as a file, and `commondir`, redirect git to another configuration.
      std::error_code error;
      scan_file(directory / ".git");
      if (is_symlink(directory / ".git", error)) continue;  // the files below are elsewhere
      for (const auto* name : {".git/commondir", ".git/config", ".git/config.worktree"})
        scan_file(directory / name);
      for (const auto& hook :
           std::filesystem::directory_iterator(directory / ".git/hooks", error)) {
        if (hook.path().extension() != ".sample" && !is_known(hook.path().string()))
          settings_.insert(hook.path().string());
      }
    }
    return std::move(settings_);
  }

 private:
  [[nodiscard]] bool is_known(const std::string& setting) const {
    return known_settings_ != nullptr && known_settings_->contains(setting);
  }

  void scan_file(const std::filesystem::path& file) {
    std::error_code error;
    const auto status = std::filesystem::symlink_status(file, error);
    if (!exists(status) || is_directory(status)) return;
    // Reading a named pipe would block, and a symbolic link could lead to a secret.
    if (is_regular_file(status) && file_size(file, error) <= max_git_config_bytes)
      return scan_lines(file);
    std::string setting = file.string() + ": not a regular file of at most 1 MiB";
    if (is_known(setting)) return;
    if (known_settings_ != nullptr) {
      rename(file, file.string() + ".disabled-" + to_hex(generate_random_bytes(4)), error);
      if (!error) setting += " (renamed)";
    }
    settings_.insert(std::move(setting));
  }

  void scan_lines(const std::filesystem::path& file) {
    const auto text = read_file(file);
    if (!text) settings_.insert(file.string() + ": unreadable");
    std::string section, rewritten_text;
    std::vector<std::string> disabled_settings;
    for (std::string_view rest = text ? std::string_view(*text) : ""; !rest.empty();) {
      const auto [raw_line, remaining_lines] = ascii::split_once(rest, '\n');
      rest = remaining_lines;
      const std::string_view line = ascii::trim(raw_line);
      // A header can be followed by a setting or a second header on the same line.
      if (line.starts_with('[')) section = line.find(']') == line.size() - 1 ? line : "";
      auto setting =
          fmt::format("{}: {}{}{}", file.string(), section, section.empty() ? "" : " ", line);
      if (!line.empty() && !line.starts_with('#') && line != section &&
          !is_routine_git_setting(section, line) && !is_known(setting)) {
        if (known_settings_ == nullptr || is_remote_git_setting(section, line)) {
          settings_.insert(std::move(setting));
        } else {
          disabled_settings.push_back(std::move(setting));
          rewritten_text += "# ";
        }
      }
      rewritten_text.append(raw_line).push_back('\n');
    }
    if (disabled_settings.empty()) return;
    const bool is_written = write_file(file, rewritten_text).has_value();
    for (const auto& setting : disabled_settings)
      settings_.insert(setting + (is_written ? " (commented out)" : ""));
  }

  const std::set<std::string>* known_settings_;
  std::set<std::string> settings_;
};

}  // namespace

std::set<std::string> list_git_settings(const std::vector<std::filesystem::path>& directories) {
  return GitSettingsScan(nullptr).scan_repositories(directories);
}

std::set<std::string> disable_new_git_settings(
    const std::vector<std::filesystem::path>& directories,
    const std::set<std::string>& known_settings) {
  return GitSettingsScan(&known_settings).scan_repositories(directories);
}

}  // namespace holdpoint::sandbox
