#pragma once

#include "policy/load/openapi.hpp"
#include "policy/model/policy.hpp"

namespace holdpoint::policy {

bool has_unresolved_ids(const Api& api);

// Replaces each entry that has only an operationId with one entry for each operation with that id:
// from `description` if it has the id, and otherwise from the API's other entries.
void resolve_ids(Api& api, const OpenApi* description);

}  // namespace holdpoint::policy
