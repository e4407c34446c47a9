#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>

#include "gateway/cli/command.hpp"
#include "gateway/config/config.hpp"
#include "gateway/config/key_lines.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/file.hpp"
#include "policy/base/json_writer.hpp"
#include "policy/base/printable.hpp"

namespace holdpoint::cli {
namespace {

using config::Key;

// Serializes concurrent `keys` commands. It locks the directory, because the file is replaced.
class DirectoryLock {
 public:
  explicit DirectoryLock(const std::filesystem::path& file)
      : directory_fd_(open(std::filesystem::weakly_canonical(std::filesystem::absolute(file))
                               .parent_path()
                               .c_str(),
                           O_RDONLY | O_CLOEXEC)) {
    flock(directory_fd_, LOCK_EX);
  }
  ~DirectoryLock() { close(directory_fd_); }
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;

 private:
  int directory_fd_;
};

using KeysAction = Exit (*)(const Arguments&, std::string_view text, const config::Config&);

// With `NeedsOnlyKeys`, the action runs despite an error outside `keys`, which must not delay a
// revocation. Its success then has the exit status `DegradedExit`.
template <KeysAction Action, bool NeedsOnlyKeys = false, Exit DegradedExit = Exit::success>
Exit run_with_config_text(const Arguments& arguments) {
  const std::filesystem::path file = arguments.get_value("--config");
  const DirectoryLock lock(file);
  const auto text = read_file(file);
  if (!text)
    return report_error(Exit::invalid_file, text.error().message + "; `holdpoint init` writes one");
  const auto config = config::parse_config(*text, file);
  if (config) return Action(arguments, *text, *config);
  report_error(Exit::invalid_file, config.error().message);
  if (!NeedsOnlyKeys) return Exit::invalid_file;
  auto keys = config::parse_keys(*text);
  if (!keys) {
    return report_error(
        Exit::invalid_file,
        "`keys` cannot be read. To revoke a key now, delete its entry in an editor: "
        "a running gateway applies that despite the error");
  }
  fmt::print(stderr,
             "holdpoint: warning: only `keys` was read; the gateway cannot start until the file is "
             "fixed\n");
  const Exit exit = Action(arguments, *text, {.file = file, .keys = std::move(*keys)});
  return exit == Exit::success ? DegradedExit : exit;
}

std::string get_key_id(const Key& key) { return key.sha256.substr(0, 12); }

void write_key_fields(JsonWriter& json, const Key& key) {
  json.write_field("id", get_key_id(key))
      .write_field("kind", to_string(key.kind))
      .write_field("name", key.name);
  json.write_field_or_null("tenant", key.tenant).write_field_or_null("acts_for", key.acts_for);
  json.write_array_field("apis", key.apis)
      .write_array_field("roles", key.roles)
      .write_field("sha256", key.sha256);
}

void print_key_as_json(const Key& key, std::string_view secret) {
  std::string out;
  JsonWriter json(out);
  json.begin_object();
  if (!secret.empty()) json.write_field("key", secret);
  write_key_fields(json, key);
  json.end_object();
  fmt::print("{}\n", out);
}

std::string describe_key(const Key& key) {
  std::string line = fmt::format("{}  {:8}  {}", get_key_id(key), to_string(key.kind), key.name);
  if (!key.acts_for.empty()) line += fmt::format("  acts_for={}", key.acts_for);
  if (!key.apis.empty()) line += fmt::format("  apis={}", fmt::join(key.apis, ","));
  if (!key.roles.empty()) line += fmt::format("  roles={}", fmt::join(key.roles, ","));
  if (!key.tenant.empty()) line += fmt::format("  tenant={}", key.tenant);
  return line;
}

Expected<Key> build_key_from_arguments(const Arguments& arguments) {
  Key key{.tenant = arguments.get_value("--tenant"),
          .acts_for = arguments.get_value("--acts-for"),
          .apis = arguments.get_all("--api"),
          .roles = arguments.get_all("--role")};
  int kinds = 0;
  for (const auto kind : {Key::Kind::agent, Key::Kind::person, Key::Kind::frontend}) {
    const std::string option = fmt::format("--{}", to_string(kind));
    if (!arguments.has(option)) continue;
    ++kinds;
    key.kind = kind;
    key.name = arguments.get_value(option);
  }
  if (kinds != 1) return std::unexpected(Error{"give one of --agent, --person and --frontend"});
  for (const auto* option : {"--tenant", "--acts-for"}) {
    if (arguments.has(option) && arguments.get_value(option).empty())
      return std::unexpected(Error{fmt::format("{} is empty", option)});
  }
  return key;
}

// Validates `key` with the configuration parser. Returns its first error, without the position.
Expected<void> validate_key(const Key& key) {
  const auto read = config::parse_config(fmt::format("keys: [{}]", to_yaml(key)), "key");
  if (read) return {};
  return std::unexpected(Error{std::string(
      ascii::split_once(ascii::split_once(read.error().message, '\n').first, ' ').second)});
}

Exit add_key(const Arguments& arguments, std::string_view text, const config::Config& config) {
  auto key = build_key_from_arguments(arguments);
  if (!key) return report_error(Exit::usage, key.error().message);
  const std::string secret = generate_key_secret(*key);
  if (const auto valid = validate_key(*key); !valid)
    return report_error(Exit::usage, valid.error().message);
  const auto edited = insert_key_line(text, config, *key);
  if (!edited) return report_error(Exit::refused, edited.error().message);
  if (const auto saved = write_file(config.file, *edited); !saved)
    return report_error(Exit::refused, saved.error().message);

  if (arguments.has("--json")) {
    print_key_as_json(*key, secret);
  } else {
    fmt::print(stderr,
               "Added {}\nOnly its hash is kept, so this is the one time that the key is shown:\n",
               describe_key(*key));
    fmt::print("{}\n", secret);
  }
  return Exit::success;
}

Exit list_keys(const Arguments& arguments, std::string_view /*text*/,
               const config::Config& config) {
  if (!arguments.has("--json")) {
    for (const Key& key : config.keys) fmt::print("{}\n", describe_key(key));
    return Exit::success;
  }
  std::string out;
  JsonWriter json(out);
  json.begin_object().write_key("keys").begin_array();
  for (const Key& key : config.keys) {
    write_key_fields(json.begin_object(), key);
    json.end_object();
  }
  json.end_array().end_object();
  fmt::print("{}\n", out);
  return Exit::success;
}

Exit remove_key(const Arguments& arguments, std::string_view text, const config::Config& config) {
  const std::string selector = arguments.get_value("KEY");
  std::vector<std::size_t> found;
  std::string candidates;
  for (std::size_t index = 0; index < config.keys.size(); ++index) {
    const Key& key = config.keys[index];
    if (key.name != selector && (selector.size() < 6 || !key.sha256.starts_with(selector)))
      continue;
    found.push_back(index);
    candidates += "\n  " + describe_key(key);
  }
  if (found.empty())
    return report_error(
        Exit::refused, fmt::format("no key has the name or id {}; `holdpoint keys list` shows them",
                                   quote_text(selector)));
  if (found.size() > 1)
    return report_error(Exit::refused, "several keys match; give the id of one:" + candidates);
  if (config.keys.size() == 1 && config.jwt.empty()) {
    // The gateway would not start with the resulting file.
    return report_error(Exit::refused,
                        "that is the last key, and the gateway needs one; add its successor first");
  }

  const auto edited = remove_key_line(text, config, found.front());
  if (!edited) return report_error(Exit::refused, edited.error().message);
  if (const auto saved = write_file(config.file, *edited); !saved)
    return report_error(Exit::refused, saved.error().message);
  const Key& removed = config.keys[found.front()];
  if (arguments.has("--json")) {
    print_key_as_json(removed, {});
  } else {
    fmt::print("Removed {}\n", describe_key(removed));
  }
  return Exit::success;
}

}  // namespace

Command make_keys_command() {
  const Option file = make_config_option();
  const Option json = make_json_option();
  const Command add{
      "add",
      "Generate a key, print it once, and write its hash into the file",
      {{"--agent", "The name of an agent, which makes calls"},
       {"--person", "The name of a person, who decides"},
       {"--frontend", "The name of an application that decides for its signed-in customers"},
       {"--acts-for", "The person an agent acts for, or '*' if each call says"},
       {"--api", "An API that the agent may use; by default all", Option::Arity::many},
       {"--role", "A role that the person holds", Option::Arity::many},
       {"--tenant", "The tenant that the key belongs to"},
       file,
       json},
      run_with_config_text<add_key>};
  const Command list{"list",
                     "Show who has a key",
                     {file, json},
                     run_with_config_text<list_keys, true, Exit::invalid_file>};
  const Command remove{
      "remove",
      "Remove a key from the file",
      {{.name = "KEY", .help = "Its id or its holder's name", .required = true}, file, json},
      run_with_config_text<remove_key, true>};
  return {.name = "keys", .help = "Add, list and remove keys", .subcommands = {add, list, remove}};
}

}  // namespace holdpoint::cli
