#include "policy/protocols/git.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/model/path.hpp"
#include "policy/protocols/readers.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::size_t pkt_length_size = 4, max_pkt_size = 65520, max_git_ref_size = 1024;

std::unexpected<GitPushError> make_push_error(std::string_view message) {
  return std::unexpected(GitPushError{.message = message});
}

// Reads the lines up to and including the next flush packet, starting at `offset`.
std::expected<std::vector<std::string_view>, GitPushError> read_pkt_section(std::string_view bytes,
                                                                            std::size_t& offset) {
  constexpr GitPushError incomplete{true, "the push ends before its command list does"};
  std::vector<std::string_view> lines;
  while (true) {
    if (bytes.size() - offset < pkt_length_size) return std::unexpected(incomplete);
    const char* const digits = bytes.data() + offset;
    std::size_t size = 0;
    const char* const end = std::from_chars(digits, digits + pkt_length_size, size, 16).ptr;
    if (end != digits + pkt_length_size || size > max_pkt_size ||
        (size > 0 && size <= pkt_length_size)) {
      return make_push_error("the push has an invalid pkt-line length");
    }
    if (offset + size + pkt_length_size > max_git_command_bytes) {
      return make_push_error("the command list of the push is larger than 4 MiB");
    }
    if (size == 0) {
      offset += pkt_length_size;
      return lines;
    }
    if (bytes.size() - offset < size) return std::unexpected(incomplete);
    auto line = bytes.substr(offset + pkt_length_size, size - pkt_length_size);
    if (line.ends_with('\n')) line.remove_suffix(1);
    lines.push_back(line);
    offset += size;
  }
}

bool is_git_object_id(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == text.npos;
}

std::optional<GitRefUpdate> parse_ref_update(std::string_view command) {
  const auto [old_id, rest] = ascii::split_once(command, ' ');
  const auto [new_id, ref] = ascii::split_once(rest, ' ');
  if (!is_git_object_id(old_id) || !is_git_object_id(new_id) || old_id.size() != new_id.size() ||
      !is_valid_git_ref(ref)) {
    return std::nullopt;
  }
  GitRefUpdate update{std::string(ref), std::string(old_id), std::string(new_id)};
  if (old_id.find_first_not_of('0') == old_id.npos) update.action = GitAction::create;
  if (new_id.find_first_not_of('0') == new_id.npos) update.action = GitAction::delete_;
  return update;
}

// Returns whether push options follow the commands.
bool read_git_capabilities(std::string_view capabilities, GitPush& push) {
  bool has_options = false;
  ascii::for_each_item(capabilities, ' ', [&](std::string_view capability) {
    const auto name = ascii::split_once(capability, '=').first;
    push.uses_side_band |= name == "side-band-64k";
    push.expects_report |= name == "report-status" || name == "report-status-v2";
    push.is_atomic |= name == "atomic";
    has_options |= name == "push-options";
  });
  return has_options;
}

bool remove_path_suffix(std::string_view& path, std::string_view suffix) {
  if (!path.ends_with(suffix)) return false;
  path.remove_suffix(suffix.size());
  return true;
}

// Returns false if the request is not one of the four that smart HTTP defines.
bool read_git_service(const CallContent& call, std::string_view& path, GitRequest& request) {
  request.is_post = call.method == "POST";
  if (request.is_post) {
    request.is_push = remove_path_suffix(path, "/git-receive-pack");
    return call.query.empty() && (request.is_push || remove_path_suffix(path, "/git-upload-pack"));
  }
  request.is_preliminary = true;
  request.is_push = call.query == "service=git-receive-pack";
  return call.method == "GET" && call.body.empty() && remove_path_suffix(path, "/info/refs") &&
         (request.is_push || call.query == "service=git-upload-pack");
}

}  // namespace

bool is_valid_git_ref(std::string_view ref) {
  const auto is_forbidden = [](unsigned char byte) {
    return byte <= ' ' || byte == 0x7F || std::string_view("~^:?*[\\").contains(byte);
  };
  return ref.starts_with("refs/") && ref.size() <= max_git_ref_size && is_utf8(ref) &&
         std::ranges::none_of(ref, is_forbidden) && !ref.contains("..") && !ref.contains("//") &&
         !ref.contains("/.") && !ref.contains("@{") && !ref.contains(".lock/") &&
         !ref.ends_with(".lock") && !ref.ends_with('/') && !ref.ends_with('.');
}

std::string format_pkt_line(std::string_view payload) {
  return fmt::format("{:04x}{}", payload.size() + pkt_length_size, payload);
}

std::expected<GitPush, GitPushError> parse_git_push(std::string_view bytes) {
  GitPush push;
  const auto commands = read_pkt_section(bytes, push.pack_offset);
  if (!commands) return std::unexpected(commands.error());
  bool has_options = false;
  for (std::string_view line : *commands) {
    if (push.updates.empty()) {
      if (line.starts_with("shallow ") && is_git_object_id(line.substr(8))) continue;
      if (line.starts_with("push-cert")) return make_push_error("signed pushes are not supported");
      const auto [command, capabilities] = ascii::split_once(line, '\0');
      // git also splits capabilities at other whitespace.
      if (std::ranges::any_of(capabilities, [](char c) { return c < ' ' || c > '~'; })) {
        return make_push_error("the capability list of the push has an invalid character");
      }
      has_options = read_git_capabilities(capabilities, push);
      line = command;
    }
    auto update = parse_ref_update(line);
    if (!update) return make_push_error("a command of the push is not OLD-ID NEW-ID refs/NAME");
    push.updates.push_back(std::move(*update));
    if (push.updates.size() > max_git_ref_updates) {
      return make_push_error("the push updates more than 10000 refs");
    }
  }
  if (!has_options) return push;
  const std::size_t options_offset = push.pack_offset;
  const auto options = read_pkt_section(bytes, push.pack_offset);
  if (!options) return std::unexpected(options.error());
  if (push.pack_offset - options_offset > max_git_option_bytes) {
    return make_push_error("the push options are larger than 8 KiB");
  }
  for (const std::string_view option : *options) {
    if (option.contains('\0') || !is_utf8(option)) {
      return make_push_error("a push option is not UTF-8 text");
    }
    push.options.emplace_back(option);
  }
  return push;
}

void read_git(const CallContent& call, ProtocolAttributes& attributes) {
  const auto request = std::make_shared<GitRequest>();
  std::string_view path = call.path;
  if (!read_git_service(call, path, *request)) {
    return set_error(attributes, "the call is not a fetch or a push over git's smart HTTP");
  }
  attributes.git = request;
  remove_path_suffix(path, "/.git");
  remove_path_suffix(path, ".git");
  request->repository = path;
  // A server would resolve app%2Egit or app.git.git to the repository that `path.NAME` calls app.
  if (ascii::to_lower(percent_decode(percent_decode(strip_path_parameters(path))))
          .ends_with(".git")) {
    return set_error(attributes, "the repository path has a repeated or encoded .git suffix");
  }
  if (!request->is_post) return;

  const std::string_view body = call.body.get_bytes();
  if (!request->is_push) {
    request->is_preliminary = body == git_flush_packet ||
                              body.starts_with(format_pkt_line("command=ls-refs\n")) ||
                              body.starts_with(format_pkt_line("command=ls-refs"));
    return;
  }
  auto push = parse_git_push(body);
  if (!push) return set_error(attributes, push.error().message);
  request->push = std::move(*push);
  request->is_preliminary = request->push.updates.empty();
  if (request->is_preliminary && body.size() > request->push.pack_offset) {
    set_error(attributes, "the push has data but no command");
  }
}

}  // namespace holdpoint::policy
