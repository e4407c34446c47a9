#pragma once

#include <expected>
#include <string_view>

#include "gateway/upstream/authenticator.hpp"

namespace holdpoint::upstream {

// The secret in a header's value: what follows the scheme in "Bearer x", or else all of it.
std::string_view strip_auth_scheme(std::string_view value);

// The user's token for an API of that audience, as a header's value: Holdpoint-Credential, or else
// the caller's own JWT if `allow_own_token`.
[[nodiscard]] std::expected<UserToken, CredentialError> find_user_token(
    const identity::Caller& caller, HeaderViews headers, std::string_view audience,
    bool allow_own_token, Time now);

// Fails if `text` is empty or is an expired JWT.
[[nodiscard]] std::expected<void, CredentialError> check_user_token(std::string_view text,
                                                                    Time now);

}  // namespace holdpoint::upstream
