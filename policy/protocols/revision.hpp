#pragma once

#include <cstddef>
#include <expected>
#include <string>
#include <string_view>
#include <vector>

#include "policy/base/http_error.hpp"
#include "policy/body/body_view.hpp"
#include "policy/match/call.hpp"
#include "policy/model/policy.hpp"

// A revision is a call made again with the changes that an approver requested.
namespace holdpoint::policy {

inline constexpr std::size_t max_change_count = 32, max_changes_bytes = 4000;

// Returns a short text that is equal for two calls exactly if their queries and bodies have the
// same fields. Unlike build_canonical_call(), it ignores the order and the percent-encoding of
// parameters, which a client chooses again for a revision. `canonical_body` is
// CanonicalParts::body.
std::string build_revision_text(Protocol protocol, std::string_view query, const BodyView& body,
                                std::string_view canonical_body);

// Returns each build_revision_text() that `call` can have after `changes`, a JSON object of field
// paths and scalars. There are several if clients write a changed number differently, as 150 and
// 150.0. Fails with changes_invalid.
[[nodiscard]] std::expected<std::vector<std::string>, HttpError> predict_revision_texts(
    const Api& api, const Call& call, std::string_view changes);

}  // namespace holdpoint::policy
