#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// `holdpoint run`: a command whose only network access is through the gateway.
namespace holdpoint::sandbox {

// What a running gateway needs protected from a confined command. It holds names, never values.
struct Profile {
  std::vector<std::string> credential_variables;           // replaced by placeholders
  std::vector<std::string> secret_variables;               // removed
  std::vector<std::string> secret_files, read_only_files;  // absolute paths
  bool proxies_loopback = false;                           // the policy names a loopback host

  [[nodiscard]] std::string to_json() const;
  [[nodiscard]] static std::optional<Profile> parse_json(std::string_view json);
};

}  // namespace holdpoint::sandbox
