#include "gateway/notifications/webhook.hpp"

#include <utility>

#include "gateway/config/reserved_paths.hpp"
#include "gateway/notifications/post.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::notifications {
namespace {

Headers build_signature_headers(const Webhook& webhook, const std::string& id,
                                std::string_view payload, Time now) {
  const auto timestamp = std::to_string(now.time_since_epoch() / std::chrono::seconds(1));
  const auto signature = Hmac(webhook.key)({id, ".", timestamp, ".", payload});
  return {{"webhook-id", id},
          {"webhook-timestamp", timestamp},
          {"webhook-signature", "v1," + to_base64(signature)}};
}

}  // namespace

Task<std::expected<void, DeliveryError>> send_webhook(const NotificationChannels& channels,
                                                      const Webhook& webhook, const std::string& id,
                                                      const OutboxEntry& entry, Time now) {
  std::string payload;
  JsonWriter out(payload);
  out.begin_object()
      .write_field("type", "approval." + entry.event)
      .write_field("timestamp", format_time(entry.at))
      .write_field("url", config::build_inbox_link(channels.inbox_url, entry.approval_id));
  out.write_key("data").write_raw(entry.approval).end_object();
  Headers headers = build_signature_headers(webhook, id, payload, now);
  const auto response =
      co_await post_json(channels, webhook.config.url, std::move(headers), std::move(payload));
  if (!response) co_return std::unexpected(response.error());
  co_return std::expected<void, DeliveryError>();
}

}  // namespace holdpoint::notifications
