#include "gateway/notifications/slack.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "gateway/config/reserved_paths.hpp"
#include "gateway/net/event_loop.hpp"
#include "gateway/notifications/post.hpp"
#include "gateway/notifications/slack_card.hpp"
#include "gateway/ttl_store/ttl_store.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::notifications {
namespace {

using PublishResult = std::expected<void, DeliveryError>;

// An unknown outcome may be resolved long after its card was posted.
constexpr Duration card_reference_ttl = std::chrono::days(7);
constexpr Duration min_post_interval = std::chrono::seconds(1);

// A retry of the same request cannot succeed. Errors that an operator can fix, such as invalid_auth
// or not_in_channel, are not listed.
constexpr auto permanent_error_codes = std::to_array<std::string_view>(
    {"cant_update_message", "edit_window_closed", "is_inactive", "is_archived", "message_not_found",
     "invalid_arguments", "invalid_blocks", "invalid_blocks_format", "msg_too_long",
     "msg_blocks_too_long", "no_text"});

DeliveryError make_ledger_error() { return {"the ledger is unavailable"}; }

std::string get_card_reference_key(const SlackPoster& poster, const OutboxEntry& entry) {
  return "slack:" + to_hex(compute_sha256({poster.slack.queue, entry.approval_id}));
}

// Returns nullopt if the approval was deleted.
Task<std::expected<std::optional<approval::View>, DeliveryError>> load_current_view(
    const SlackPoster& poster, const OutboxEntry& entry) {
  auto view = co_await run_on(poster.approval_service.get_executor(),
                              poster.approval_service.get_channel_view(entry.approval_id));
  if (view) co_return std::optional(std::move(*view));
  if (view.error().status != 404) co_return std::unexpected(make_ledger_error());
  co_return std::optional<approval::View>();
}

// Slack has undocumented size limits, so a rejected card is sent again with CardDetail::brief.
Task<std::expected<policy::Document, DeliveryError>> send_card(
    const SlackPoster& poster, const approval::View& view, const SlackMessageReference& message) {
  const bool is_update = !message.ts.empty();
  Time& paused_until =
      is_update ? poster.rate_limits.updates_paused_until : poster.rate_limits.posts_paused_until;
  if (const Duration delay = paused_until - poster.ledger.get_time(); delay > Duration::zero()) {
    co_return std::unexpected(DeliveryError{"ratelimited", delay, DeliveryError::Kind::deferred});
  }
  const std::string_view method = is_update ? "chat.update" : "chat.postMessage";
  const auto link = config::build_inbox_link(poster.channels.inbox_url, view.record.id);
  auto response =
      co_await call_slack(poster.channels, poster.slack, method,
                          build_slack_card(view, message, link, CardDetail::full_if_possible));
  if (!response && (response.error().message.ends_with("too_long") ||
                    response.error().message == "invalid_blocks")) {
    response = co_await call_slack(poster.channels, poster.slack, method,
                                   build_slack_card(view, message, link, CardDetail::brief));
  }
  if (response) co_return response;
  DeliveryError& error = response.error();
  paused_until = poster.ledger.get_time() + error.retry_after;
  if (std::ranges::contains(permanent_error_codes, error.message) ||
      (is_update && error.message == "channel_not_found")) {
    error.kind = DeliveryError::Kind::permanent;
  }
  co_return response;
}

// Replicas can publish out of order, so each one reloads the approval after publishing it.
Task<PublishResult> update_card(const SlackPoster& poster, const OutboxEntry& entry,
                                const SlackMessageReference& message,
                                std::int64_t published_version) {
  for (;;) {
    const auto view = co_await load_current_view(poster, entry);
    if (!view) co_return std::unexpected(view.error());
    if (!*view || (*view)->record.visible_version == published_version) co_return PublishResult();
    const auto response = co_await send_card(poster, **view, message);
    if (!response) co_return std::unexpected(response.error());
    published_version = (*view)->record.visible_version;
  }
}

Task<PublishResult> post_card(const SlackPoster& poster, const OutboxEntry& entry) {
  const Time now = poster.ledger.get_time();
  const Duration remaining_delay = poster.rate_limits.last_post + min_post_interval - now;
  if (remaining_delay > Duration::zero() && poster.rate_limits.posts_paused_until <= now)
    co_await sleep_for(std::min(remaining_delay, min_post_interval));
  const auto view = co_await load_current_view(poster, entry);
  if (!view) co_return std::unexpected(view.error());
  if (!*view || (*view)->record.status != approval::Status::pending) co_return PublishResult();

  SlackMessageReference message{.channel = poster.slack.config.channel};
  const auto response = co_await send_card(poster, **view, message);
  poster.rate_limits.last_post = poster.ledger.get_time();
  if (!response) co_return std::unexpected(response.error());
  message.channel = response->get_root()["channel"].get_text();
  message.ts = response->get_root()["ts"].get_text();
  if (message.ts.empty()) co_return PublishResult();
  co_await ttl_store::add_entry(poster.ledger, get_card_reference_key(poster, entry),
                                serialize(message.channel, message.ts), card_reference_ttl);
  co_return co_await update_card(poster, entry, message, (*view)->record.visible_version);
}

}  // namespace

Task<std::expected<policy::Document, DeliveryError>> call_slack(
    const NotificationChannels& channels, const SlackChannel& slack, std::string_view method,
    std::string json) {
  Headers headers;
  headers.push_back({"Authorization", "Bearer " + slack.bot_token});
  std::string url = slack.config.api_url + "/" + std::string(method);
  const auto response =
      co_await post_json(channels, std::move(url), std::move(headers), std::move(json));
  if (!response) co_return std::unexpected(response.error());
  auto document = policy::parse_json(response->body);
  if (!document) co_return std::unexpected(DeliveryError{"the response body is not JSON"});
  const policy::Value response_json = document->get_root();
  if (response_json["ok"].get_text() != "true")
    co_return std::unexpected(DeliveryError{std::string(response_json["error"].get_text())});
  co_return std::move(*document);
}

Task<PublishResult> publish_slack_card(const SlackPoster& poster, const OutboxEntry& entry) {
  const auto reference =
      co_await ttl_store::read_entry(poster.ledger, get_card_reference_key(poster, entry));
  if (!reference) co_return std::unexpected(make_ledger_error());
  SlackMessageReference message;
  if (*reference && deserialize((*reference)->data, message.channel, message.ts)) {
    co_return co_await update_card(poster, entry, message, -1);
  }
  if (entry.event != "parked") co_return PublishResult();
  co_return co_await post_card(poster, entry);
}

}  // namespace holdpoint::notifications
