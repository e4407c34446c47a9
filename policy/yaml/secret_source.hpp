#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace holdpoint::yaml {

class Fields;

// Where a secret is stored: the value of a key NAME_env or NAME_file. At most one member is set.
struct SecretSource {
  std::string variable, file;

  [[nodiscard]] bool empty() const { return variable.empty() && file.empty(); }
  // The variable's name or the file's path.
  [[nodiscard]] const std::string& get_name() const { return file.empty() ? variable : file; }
  bool operator==(const SecretSource&) const = default;
};

// Reads `name`_env or `name`_file, and reports the use of both. A relative path is appended to
// `directory`.
SecretSource read_secret_source(const Fields& fields, std::string_view name,
                                const std::filesystem::path& directory = {});
// Like read_secret_source(), and also reports the absence of both keys.
SecretSource require_secret_source(const Fields& fields, std::string_view name,
                                   const std::filesystem::path& directory = {});

}  // namespace holdpoint::yaml
