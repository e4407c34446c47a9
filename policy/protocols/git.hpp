#pragma once

#include <array>
#include <cstdint>
#include <expected>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Requests of git's smart HTTP protocol, as gitprotocol-http(5) and gitprotocol-pack(5) define it.
namespace holdpoint::policy {

inline constexpr std::size_t max_git_ref_updates = 10'000;
inline constexpr std::size_t max_git_command_bytes = std::size_t{4} << 20U;
inline constexpr std::size_t max_git_option_bytes = std::size_t{8} << 10U;
inline constexpr std::string_view git_flush_packet = "0000";

enum class GitAction : std::uint8_t { fetch, create, update, delete_ };
inline constexpr std::array<std::string_view, 4> git_action_names = {"fetch", "create", "update",
                                                                     "delete"};

constexpr std::string_view to_string(GitAction action) {
  return git_action_names[std::to_underlying(action)];
}

struct GitRefUpdate {
  std::string ref, old_id, new_id;
  GitAction action = GitAction::update;
  auto operator<=>(const GitRefUpdate&) const = default;
};

// The part of a git-receive-pack request that precedes the pack.
struct GitPush {
  std::vector<GitRefUpdate> updates;  // empty for the probe that precedes a large push
  std::vector<std::string> options;   // from `git push --push-option`
  bool uses_side_band = false, expects_report = false, is_atomic = false;
  std::size_t pack_offset = 0;
};

struct GitPushError {
  bool is_incomplete = false;  // the input ends before the command list does
  std::string_view message;
};

// `bytes` is the body, or a prefix of it.
[[nodiscard]] std::expected<GitPush, GitPushError> parse_git_push(std::string_view bytes);

// Whether `ref` is a full ref name that git-check-ref-format(1) accepts.
bool is_valid_git_ref(std::string_view ref);

// `payload` must be at most 65,516 bytes.
std::string format_pkt_line(std::string_view payload);

struct GitRequest {
  bool is_push = false;  // git-receive-pack; otherwise git-upload-pack
  // Ref discovery, or the probe before a large request. It transfers no object and changes no
  // ref, so allows and denials apply to it and gates do not.
  bool is_preliminary = false;
  bool is_post = false;
  std::string repository;  // the request path without ".git" and the service suffix
  GitPush push;
};

// Whether the body of this request is a command list followed by a pack.
constexpr bool is_git_push(std::string_view method, std::string_view path) {
  return method == "POST" && path.ends_with("/git-receive-pack");
}

}  // namespace holdpoint::policy
