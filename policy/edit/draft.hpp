#pragma once

#include <filesystem>
#include <string>

#include "policy/base/error.hpp"
#include "policy/model/policy.hpp"

namespace holdpoint::policy {

// A policy for every operation of an OpenAPI description: reads are allowed and writes are gated.
// With no `api`, the name comes from the description's title.
[[nodiscard]] Expected<std::string> draft_from_openapi(const std::filesystem::path& file,
                                                       std::string api);

// Returns the YAML to merge into `policy` so that it allows the denied calls in `log`. Calls that
// an explicit denial or a validation rejects are only listed in comments.
[[nodiscard]] Expected<std::string> draft_from_log(const Policy& policy,
                                                   const std::filesystem::path& log);

}  // namespace holdpoint::policy
