#pragma once

#include "gateway/config/config.hpp"
#include "gateway/identity/caller.hpp"
#include "gateway/identity/jose.hpp"
#include "policy/base/error.hpp"

namespace holdpoint::identity {

// Validates the token's audience and times, and reads its subject, actors, tenant and roles. Does
// not verify the signature. The error message contains no text from the token.
[[nodiscard]] Expected<Caller> read_claims(const Jwt& jwt, const config::Issuer& issuer, Time now);

// Returns the roles in the access token of an inbox sign-in, or none if it was issued to another
// person or client than `id_token`. Does not verify the signature.
[[nodiscard]] std::vector<std::string> read_access_token_roles(const Jwt& access_token,
                                                               const Jwt& id_token,
                                                               const config::Issuer& issuer);

}  // namespace holdpoint::identity
