#pragma once

#include <string>

#include "gateway/identity/identity.hpp"
#include "gateway/identity/jose.hpp"
#include "gateway/net/task.hpp"
#include "gateway/net/tls_context.hpp"
#include "policy/base/error.hpp"

// Fetches an issuer's discovery document and signing keys.
namespace holdpoint::identity {

// OpenID Connect Discovery 1.0. An endpoint that is missing, or not safe to use, is empty.
Task<Expected<Endpoints>> discover_endpoints(std::string issuer, TlsContext::Shared trust);

// Fetches from `jwks_url` or by discovery. Fails if check_subject_claims() would.
Task<Expected<PublicKeys>> fetch_keys(config::Issuer issuer, TlsContext::Shared trust);

// Fails if an issuer without `claims.subject` has only pairwise subjects: one person would have one
// id as a requester and another as an approver. Blocks. An unreachable issuer passes.
[[nodiscard]] Expected<void> check_subject_claims(const config::Config& config,
                                                  const TlsContext::Shared& trust);

}  // namespace holdpoint::identity
