#include "gateway/config/environment.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "policy/base/ascii.hpp"
#include "policy/base/file.hpp"
#include "policy/base/unicode.hpp"
#include "policy/yaml/parse.hpp"

namespace holdpoint::config {

namespace {

constexpr std::size_t max_secret_file_bytes = std::size_t{64} << 10U;
constexpr std::size_t max_previous_contents = 4;

// An error message is a predicate, and never contains the file's content.
Expected<std::string> read_secret_file(const std::filesystem::path& file) {
  // Also fails for a pipe, which a reload could not read again.
  std::error_code error;
  const auto size = std::filesystem::file_size(file, error);
  if (error) return std::unexpected(Error{"cannot be read as a regular file: " + error.message()});
  if (size > max_secret_file_bytes) return std::unexpected(Error{"is larger than 64 KiB"});
  const auto bytes = read_file(file);
  if (!bytes) return std::unexpected(Error{"cannot be read: " + bytes.error().message});
  yaml::Diagnostics diagnostics(file.string());
  const auto text = yaml::decode_text(*bytes, diagnostics);
  if (!text) return std::unexpected(Error{"is not text in UTF-8 or UTF-16"});
  if (ascii::trim(*text).empty()) return std::unexpected(Error{"is empty"});
  return std::string(ascii::trim(*text));
}

}  // namespace

Environment::Environment() : lookup_([](const char* name) { return std::getenv(name); }) {}

std::string Environment::require_variable(const std::string& variable, std::string_view named_by) {
  required_variables_.emplace_back(variable, named_by);
  const char* const found = lookup_(variable.c_str());
  const std::string_view value = ascii::trim(found != nullptr ? found : "");
  const auto is_control = [](unsigned char c) { return policy::is_control(c); };
  if (!value.empty() && std::ranges::none_of(value, is_control)) return std::string(value);

  std::string_view error = "holds a line break or another control character";
  if (value.empty()) error = found == nullptr ? "is not set" : "is empty";
  add_error(fmt::format("the variable {} {} (named by {})", variable, error, named_by));
  return {};
}

std::string Environment::require_file(const std::filesystem::path& file,
                                      std::string_view named_by) {
  const auto [position, is_new] = files_.try_emplace(file);
  SecretFile& secret = position->second;
  if (!is_new) return secret.content;
  if (const auto previous = previous_files_.find(file); previous != previous_files_.end()) {
    secret = previous->second;
  }
  const auto content = read_secret_file(file);
  if (!content && !is_fallback_) {
    add_error(fmt::format("the file {} {} (named by {})", file.string(), content.error().message,
                          named_by));
    secret.content.clear();
  } else if (content && *content != secret.content) {
    auto& history = secret.previous_contents;
    if (!secret.content.empty()) history.push_back(std::move(secret.content));
    if (history.size() > max_previous_contents) history.erase(history.begin());
    secret.content = *content;
  }
  return secret.content;
}

std::string Environment::require_secret(const yaml::SecretSource& source,
                                        std::string_view named_by) {
  if (source.file.empty())
    return require_variable(source.variable, fmt::format("{}_env", named_by));
  std::string secret = require_file(source.file, fmt::format("{}_file", named_by));
  if (secret.find_first_of("\n\t") == std::string::npos) return secret;
  add_error(fmt::format("the file {} must contain only the secret, on one line (named by {}_file)",
                        source.file, named_by));
  return {};
}

void Environment::add_error(std::string_view message) {
  if (std::ranges::find(errors_, message) == errors_.end()) errors_.emplace_back(message);
}

Expected<void> Environment::check_errors() const {
  if (errors_.empty()) return {};
  return std::unexpected(Error{fmt::format("{}", fmt::join(errors_, "\n"))});
}

}  // namespace holdpoint::config
