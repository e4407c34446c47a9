#include "gateway/api/settings.hpp"

#include <utility>

namespace holdpoint::api {

ApiSettings read_api_settings(const config::Config& config, config::Environment& environment,
                              identity::Identity::Shared identity,
                              const TlsContext::Shared& trust) {
  ApiSettings setup{.inbox = {.config = config.inbox,
                              .auditor_roles = config.auditor_roles,
                              .identity = std::move(identity),
                              .trust = trust},
                    .channels = notifications::load_channels(config, environment)};
  setup.channels.trust = trust;
  if (const auto& oidc = config.inbox.oidc; oidc && !oidc->client_secret.empty()) {
    setup.inbox.client_secret =
        environment.require_secret(oidc->client_secret, "inbox.oidc.client_secret");
  }
  return setup;
}

}  // namespace holdpoint::api
