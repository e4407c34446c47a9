#pragma once

#include "gateway/net/task.hpp"
#include "gateway/notifications/channels.hpp"
#include "gateway/notifications/outbox_entry.hpp"
#include "policy/base/message.hpp"

namespace holdpoint::notifications {

// Standard Webhooks recommends 15 to 30 s. A shorter timeout would duplicate slow deliveries.
inline constexpr Duration delivery_timeout = std::chrono::seconds(30);

// POSTs JSON. A status other than 2xx is an error that carries the response's Retry-After.
Task<std::expected<Response, DeliveryError>> post_json(const NotificationChannels& channels,
                                                       std::string url, Headers headers,
                                                       std::string json);

}  // namespace holdpoint::notifications
