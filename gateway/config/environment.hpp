#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "policy/base/error.hpp"
#include "policy/yaml/secret_source.hpp"

namespace holdpoint::config {

// The content of a secret file, and its earlier contents, which stay masked after a rotation.
struct SecretFile {
  std::string content;
  std::vector<std::string> previous_contents;  // newest last
};
using SecretFiles = std::map<std::filesystem::path, SecretFile>;

// Reads the variables and secret files that the configuration names, and collects errors so that
// one start reports all.
class Environment {
 public:
  using Lookup = std::function<const char*(const char*)>;

  Environment();  // the process's own
  explicit Environment(Lookup lookup) : lookup_(std::move(lookup)) {}

  // Returns the trimmed value. If it is unset, empty or has a control character, records an error
  // and returns "". `named_by` is the configuration key, such as "slack.bot_token_env".
  std::string require_variable(const std::string& variable, std::string_view named_by);

  // Like require_variable(), for a variable or a one-line file. `named_by` has no _env suffix.
  std::string require_secret(const yaml::SecretSource& source, std::string_view named_by);
  // Returns the file's trimmed text, or records an error and returns "".
  std::string require_file(const std::filesystem::path& file, std::string_view named_by);

  // Sets the files of the previous load. With `is_fallback`, one that can no longer be read keeps
  // its previous content.
  void set_previous_files(SecretFiles files, bool is_fallback = false) {
    previous_files_ = std::move(files);
    is_fallback_ = is_fallback;
  }
  [[nodiscard]] const SecretFiles& get_secret_files() const { return files_; }

  void add_error(std::string_view message);
  // One line per error. No line contains a value.
  [[nodiscard]] Expected<void> check_errors() const;

  // Each variable passed to require_variable(), with its `named_by`.
  [[nodiscard]] const auto& get_required_variables() const { return required_variables_; }

 private:
  Lookup lookup_;
  SecretFiles files_, previous_files_;
  bool is_fallback_ = false;
  std::vector<std::string> errors_;
  std::vector<std::pair<std::string, std::string>> required_variables_;
};

}  // namespace holdpoint::config
