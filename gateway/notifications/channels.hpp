#pragma once

#include <string>
#include <vector>

#include "gateway/approvals/settings.hpp"
#include "gateway/config/config.hpp"
#include "gateway/config/environment.hpp"
#include "gateway/net/tls_context.hpp"

namespace holdpoint::notifications {

// `queue` is the key of a destination's outbox index. It is equal on every replica.
struct Webhook {
  config::Webhook config;
  std::string queue;
  std::string key;  // the decoded secret
};

struct SlackChannel {
  config::Slack config;
  std::string queue;
  std::string bot_token, signing_secret;
};

// The notification destinations. Immutable; a reload replaces the object.
struct NotificationChannels {
  std::vector<Webhook> webhooks;
  std::vector<SlackChannel> slack;
  TlsContext::Shared trust;
  std::string inbox_url;  // without a trailing slash
};

// Reads the secrets, and adds configuration errors to `environment`.
NotificationChannels load_channels(const config::Config& config, config::Environment& environment);

// For approvals::Settings: one outbox entry for each destination subscribed to an event.
approvals::OutboxBuilder make_notification_builder(const NotificationChannels& channels);

}  // namespace holdpoint::notifications
