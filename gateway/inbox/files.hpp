#pragma once

#include <optional>
#include <string_view>

#include "policy/base/message.hpp"

// The web inbox, as files inside the executable.
namespace holdpoint::inbox {

// Returns the response for `/`, `/openapi.yaml` or `/inbox/NAME`, or nullopt for other paths.
std::optional<Response> find_static_file(std::string_view path);

}  // namespace holdpoint::inbox
