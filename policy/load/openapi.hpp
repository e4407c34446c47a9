#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "policy/base/error.hpp"
#include "policy/model/policy.hpp"

namespace holdpoint::policy {

// The parts of an OpenAPI or Swagger description that a policy uses.
struct OpenApi {
  struct Operation {
    std::string id;  // may be empty
    Method method = Method::get;
    // {team-id} is renamed {team_id}, and a parameter that spans segments is {name...}.
    PathTemplate path;
  };

  // `file` is JSON or YAML.
  [[nodiscard]] static Expected<OpenApi> read_description(const std::filesystem::path& file);

  // The methods that reach `operation`.
  [[nodiscard]] Methods get_methods(const Operation& operation) const {
    const Methods interchangeable{Method::get, Method::post};
    return is_rpc_style && interchangeable.contains(operation.method) ? interchangeable
                                                                      : Methods{operation.method};
  }

  std::string title;
  std::string host;  // of the first server; may be empty
  std::vector<Operation> operations;
  std::vector<std::string> skipped;  // a message for each path that cannot be a template
  // Most paths are procedure names, such as /chat.delete. Such APIs accept GET and POST alike.
  bool is_rpc_style = false;
  bool has_encoded_slashes = false;  // some path parameter may contain %2F
  // The preferred supported security scheme: its `mode` and, for an API key, `header` or
  // `token_param`.
  std::optional<Auth> auth;
};

}  // namespace holdpoint::policy
