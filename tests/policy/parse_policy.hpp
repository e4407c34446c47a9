#pragma once

#include "policy/load/load.hpp"
#include "policy/yaml/parse.hpp"

namespace holdpoint::policy {

// As load_policy(), for a text.
inline Expected<std::shared_ptr<const Policy>> parse_policy(std::string_view text) {
  yaml::Diagnostics diagnostics("api-policy.yaml");
  const auto root = yaml::parse_document(text, diagnostics);
  if (!root) return std::unexpected(diagnostics.to_error());
  return compile_policy(*root, "api-policy.yaml");
}

}  // namespace holdpoint::policy
