#pragma once

#include <expected>
#include <string>

#include "gateway/net/task.hpp"
#include "gateway/notifications/channels.hpp"
#include "gateway/notifications/outbox_entry.hpp"

namespace holdpoint::notifications {

// Makes one delivery attempt, signed per Standard Webhooks 1.0.0. Retries use the same `id`.
Task<std::expected<void, DeliveryError>> send_webhook(const NotificationChannels& channels,
                                                      const Webhook& webhook, const std::string& id,
                                                      const OutboxEntry& entry, Time now);

}  // namespace holdpoint::notifications
