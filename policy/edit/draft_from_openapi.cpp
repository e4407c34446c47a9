#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "policy/base/ascii.hpp"
#include "policy/base/unicode.hpp"
#include "policy/edit/draft.hpp"
#include "policy/load/openapi.hpp"
#include "policy/yaml/node.hpp"

namespace holdpoint::policy {
namespace {

std::string derive_api_name(std::string_view title) {
  static const RE2 first_word("([a-z][a-z0-9]{0,31})");
  std::string word = "api";
  RE2::PartialMatch(ascii::to_lower(title), first_word, &word);
  return word;
}

// Returns the lower-case words of the last component of `name`, which `separators` delimit.
std::string split_last_component(std::string_view name, std::string_view separators) {
  static const RE2 word_boundary("([a-z0-9])([A-Z])"), punctuation("[^A-Za-z0-9]+");
  std::string words(name.substr(name.find_last_of(separators) + 1));
  RE2::GlobalReplace(&words, word_boundary, R"(\1 \2)");
  RE2::GlobalReplace(&words, punctuation, " ");
  return ascii::to_lower(words);
}

// An RPC-style operation is a read only if its name says so. Any other operation is a read if its
// method is safe and its names do not begin with a verb that changes state.
bool is_read_operation(const OpenApi& description, const OpenApi::Operation& operation) {
  static const RE2 read_verb(
      R"((?:get|list|info|history|replies|members|lookup|search|describe|find|test|count)\b)");
  static const RE2 write_verb(
      R"((?:accept|activate|add|approve|assign|cancel|clear|confirm|create|deactivate|delete|)"
      R"(destroy|disable|enable|execute|flush|grant|invite|kill|log ?out|move|publish|purge|)"
      R"(reboot|refund|reject|remove|rename|reset|restart|restore|revoke|rotate|send|set|)"
      R"(shutdown|sign ?out|start|stop|submit|subscribe|terminate|trigger|uninstall|unsubscribe|)"
      R"(update|upload|wipe)\b)");
  const auto starts_with = [](const std::string& words, const RE2& verb) {
    re2::StringPiece input(words);
    return RE2::Consume(&input, verb);
  };
  const std::string_view path = strip_trailing_slash(operation.path.text);
  if (description.is_rpc_style) {
    const std::string words = split_last_component(path, "/.");
    return path.starts_with("/search.") ||
           (starts_with(words, read_verb) && !words.contains("upload"));
  }
  if (!Methods{Method::get, Method::head, Method::options}.contains(operation.method)) return false;
  if (starts_with(split_last_component(operation.id, "/."), write_verb)) return false;
  // The verb may precede a final placeholder, as in /users/delete/{id}.
  const auto literal_path = path.ends_with('}') ? path.substr(0, path.rfind('/')) : path;
  if (!starts_with(split_last_component(literal_path, "/:"), write_verb)) return true;
  // If the path also has a write method, that method performs the action.
  return std::ranges::any_of(description.operations, [&](const OpenApi::Operation& other) {
    return other.path.text == operation.path.text && other.method >= Method::post &&
           other.method != Method::options;
  });
}

std::string format_auth_keys(const OpenApi& description, std::string_view prefix) {
  const Auth auth = description.auth.value_or(Auth{.mode = Auth::Mode::bearer});
  std::string keys = fmt::format(
      "    auth: {}{}\n", Auth::mode_names[std::to_underlying(auth.mode)],
      description.auth ? "" : "  # assumed: the description names no supported security scheme");
  switch (auth.mode) {
    case Auth::Mode::none:
      return keys;
    case Auth::Mode::basic:
      return keys + fmt::format("    username_env: {0}_USERNAME\n    password_env: {0}_PASSWORD\n",
                                prefix);
    case Auth::Mode::oauth2:
      return keys + fmt::format(
                        "    oauth2: {{token_url_env: {0}_TOKEN_URL, client_id_env: {0}_CLIENT_ID, "
                        "client_secret_env: {0}_CLIENT_SECRET}}\n",
                        prefix);
    case Auth::Mode::query:
      return keys + fmt::format("    token_param: {}\n    token_env: {}_TOKEN\n",
                                yaml::to_scalar(auth.token_param), prefix);
    case Auth::Mode::header:
      keys += fmt::format("    token_header: {}\n", yaml::to_scalar(auth.header));
      [[fallthrough]];
    default:
      return keys + fmt::format("    token_env: {}_TOKEN\n", prefix);
  }
}

// `entries` has one line for each operation that `methods` does not cover.
std::string format_approval_rule(Methods methods, const std::string& entries) {
  if (methods.empty() && entries.empty()) return {};
  std::string rule = "    approval:\n      - approvers: [requester]\n        required_for:\n";
  if (!methods.empty()) {
    rule += fmt::format("          methods: [{}]\n", fmt::join(methods.get_names(), ", "));
  }
  return entries.empty() ? rule : rule + "          operations:\n" + entries;
}

}  // namespace

Expected<std::string> draft_from_openapi(const std::filesystem::path& file, std::string api) {
  const auto description = OpenApi::read_description(file);
  if (!description) return std::unexpected(description.error());
  if (description->operations.empty()) {
    return std::unexpected(Error{file.string() + " describes no operation"});
  }
  if (api.empty()) api = derive_api_name(description->title);
  std::string prefix = api;
  std::ranges::transform(api, prefix.begin(), [](unsigned char c) { return std::toupper(c); });

  Methods allowed_methods, gated_methods;
  std::string allowed_entries, gated_entries;
  for (const OpenApi::Operation& operation : description->operations) {
    const auto& [id, method, path] = operation;
    const Methods methods = description->get_methods(operation);
    allowed_methods = allowed_methods | methods;
    const auto entry = fmt::format(
        "- {{{}methods: [{}], path: {}}}\n",
        id.empty() || has_whitespace(id) ? "" : "operationId: " + yaml::to_scalar(id) + ", ",
        fmt::join(methods.get_names(), ", "), yaml::to_scalar(path.text));
    allowed_entries += "      " + entry;
    if (is_read_operation(*description, operation)) continue;
    if (description->is_rpc_style || method < Method::post || method == Method::options) {
      gated_entries += "            " + entry;
    } else {
      gated_methods = gated_methods | methods;
    }
  }

  std::string draft =
      "# A draft. Delete the operations that the agent does not need. Reads were identified\n"
      "# by their methods and names, so check the operations that are not gated.\n";
  for (const std::string& skipped : description->skipped) draft += "# Left out: " + skipped + ".\n";
  draft += fmt::format("apis:\n  {}:\n    base_url_env: {}_URL\n{}    openapi: {}\n",
                       yaml::to_scalar(api), prefix, format_auth_keys(*description, prefix),
                       yaml::to_scalar(file.string()));
  if (description->host == "slack.com") draft += "    protocol: slack\n";
  if (description->has_encoded_slashes) draft += "    encoded_slashes: true\n";
  draft += fmt::format("    allowed_methods: [{}]\n", fmt::join(allowed_methods.get_names(), ", "));
  return draft + format_approval_rule(gated_methods, gated_entries) + "    allowed_operations:\n" +
         allowed_entries;
}

}  // namespace holdpoint::policy
