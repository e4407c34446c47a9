#pragma once

#include <string_view>

#include "gateway/upstream/token_cache.hpp"
#include "policy/base/error.hpp"
#include "policy/model/auth.hpp"

// Access tokens that an issuer grants for a JWT, which the gateway signs with a private key. An
// error message is a predicate about the key file, and never contains its content.
namespace holdpoint::upstream {

// Installation tokens of a GitHub App.
Expected<TokenCache::TokenRequester> create_github_app_requester(const policy::Auth::GithubApp& app,
                                                                 std::string_view private_key_pem,
                                                                 TlsContext::Shared trust);

// Tokens of the Google service account in `key_json`, by the grant of RFC 7523.
Expected<TokenCache::TokenRequester> create_google_requester(std::string_view scope,
                                                             std::string_view key_json,
                                                             TlsContext::Shared trust);

}  // namespace holdpoint::upstream
