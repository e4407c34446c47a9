#include "gateway/notifications/channels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <random>
#include <string_view>

#include "approval/view.hpp"
#include "gateway/notifications/outbox_entry.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint::notifications {
namespace {

constexpr std::array<std::string_view, 15> webhook_events{
    "approval.parked",    "approval.standing_used", "approval.voted",
    "approval.approved",  "approval.rejected",      "approval.expired",
    "approval.withdrawn", "approval.voided",        "approval.sending",
    "approval.deferred",  "approval.sent",          "approval.unknown",
    "approval.failed",    "approval.resolved",      "approval.changes_requested"};
// These events do not change the content of a card.
constexpr std::array<std::string_view, 4> slack_ignored_events{"standing_used", "sending",
                                                               "deferred", "erased"};
constexpr std::string_view secret_prefix = "whsec_";
constexpr std::size_t min_secret_bytes = 24;

bool contains_name(const auto& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

std::string read_webhook_key(const config::Webhook& webhook, config::Environment& environment) {
  std::string secret = environment.require_secret(webhook.secret, "webhooks.secret");
  if (secret.empty()) return secret;
  if (secret.starts_with(secret_prefix)) secret.erase(0, secret_prefix.size());
  std::string key = from_base64(secret).value_or("");
  if (key.size() < min_secret_bytes) {
    environment.add_error(fmt::format(
        "{} must be whsec_ and the base64 of at least {} bytes, as from `openssl rand -base64 32`",
        webhook.secret.get_name(), min_secret_bytes));
  }
  return key;
}

bool is_subscribed(const config::Webhook& webhook, const approval::Record& record,
                   std::string_view event) {
  if (webhook.tenant != "*" && webhook.tenant != record.caller.tenant) return false;
  const std::string type = "approval." + std::string(event);
  return webhook.events.empty() ? contains_name(webhook_events, type)
                                : contains_name(webhook.events, type);
}

bool is_subscribed(const config::Slack& slack, const approval::Record& record,
                   std::string_view event) {
  return slack.tenant == record.caller.tenant && record.standing_from.empty() &&
         (slack.apis.empty() || contains_name(slack.apis, record.api)) &&
         !contains_name(slack_ignored_events, event);
}

// Also the `webhook-id`. Ids increase, which preserves the order of events within a millisecond.
std::string generate_entry_id(Time now) {
  // The first 16 digits are the row key, so each replica starts at a random count.
  static std::atomic<std::uint32_t> count = std::random_device()();
  return fmt::format("msg_{:011x}{:05x}{}", now.time_since_epoch().count(), count++ & 0xFFFFFU,
                     to_hex(generate_random_bytes(8)));
}

}  // namespace

NotificationChannels load_channels(const config::Config& config, config::Environment& environment) {
  NotificationChannels channels;
  for (const auto& webhook : config.webhooks) {
    for (const auto& event : webhook.events) {
      if (contains_name(webhook_events, event)) continue;
      environment.add_error(fmt::format("webhooks.events: unknown event \"{}\"; expected one of {}",
                                        event, fmt::join(webhook_events, ", ")));
    }
    channels.webhooks.push_back(
        {.config = webhook,
         .queue = "webhook " + serialize(webhook.url, webhook.secret.get_name()),
         .key = read_webhook_key(webhook, environment)});
  }
  for (const auto& slack : config.slack) {
    channels.slack.push_back(
        {.config = slack,
         .queue = "slack " + serialize(slack.channel, slack.bot_token.get_name()),
         .bot_token = environment.require_secret(slack.bot_token, "slack.bot_token"),
         .signing_secret =
             environment.require_secret(slack.signing_secret, "slack.signing_secret")});
  }
  return channels;
}

approvals::OutboxBuilder make_notification_builder(const NotificationChannels& channels) {
  if (channels.webhooks.empty() && channels.slack.empty()) return nullptr;
  return [channels](const approval::Record& record, std::string_view event, Time now) {
    std::vector<ledger::Row> rows;
    OutboxEntry entry{.approval_id = record.id, .event = std::string(event), .at = now};
    for (const auto& slack : channels.slack) {
      if (!is_subscribed(slack.config, record, event)) continue;
      rows.push_back(build_outbox_row(generate_entry_id(now), slack.queue, entry, now));
    }
    for (const auto& webhook : channels.webhooks) {
      if (!is_subscribed(webhook.config, record, event)) continue;
      if (entry.approval.empty()) entry.approval = to_json(build_channel_view(record, now));
      rows.push_back(build_outbox_row(generate_entry_id(now), webhook.queue, entry, now));
    }
    return rows;
  };
}

}  // namespace holdpoint::notifications
