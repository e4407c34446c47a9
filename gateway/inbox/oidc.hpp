#pragma once

#include <expected>
#include <string>
#include <string_view>

#include "approval/principal.hpp"
#include "gateway/inbox/settings.hpp"
#include "gateway/net/task.hpp"

// The authorization code flow with PKCE. The browser tab stores the state and the verifier, so any
// replica can finish a flow. Both functions require `settings.config.oidc`.
namespace holdpoint::inbox {

struct OidcFlow {
  std::string url;  // the authorization URL, which redirects back to the inbox
  std::string state, verifier;
};

Task<Expected<OidcFlow>> begin_oidc(const Settings& settings);

Task<std::expected<approval::Principal, HttpError>> finish_oidc(const Settings& settings,
                                                                std::string_view code,
                                                                std::string_view verifier,
                                                                Time now);

}  // namespace holdpoint::inbox
