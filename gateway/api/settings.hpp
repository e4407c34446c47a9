#pragma once

#include <string>

#include "gateway/config/config.hpp"
#include "gateway/config/environment.hpp"
#include "gateway/inbox/settings.hpp"
#include "gateway/notifications/channels.hpp"

namespace holdpoint::api {

// The reloadable configuration of the inbox and of notifications.
struct ApiSettings {
  inbox::Settings inbox;
  notifications::NotificationChannels channels;
  std::string sandbox_profile;  // JSON, for `holdpoint run`
};

// Reads the secrets. Errors are added to `environment`.
ApiSettings read_api_settings(const config::Config& config, config::Environment& environment,
                              identity::Identity::Shared identity, const TlsContext::Shared& trust);

}  // namespace holdpoint::api
