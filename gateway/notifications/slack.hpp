#pragma once

#include <expected>
#include <string>
#include <string_view>

#include "gateway/approvals/approval_service.hpp"
#include "gateway/net/task.hpp"
#include "gateway/notifications/channels.hpp"
#include "gateway/notifications/outbox_entry.hpp"
#include "ledger/ledger.hpp"
#include "policy/body/document.hpp"

namespace holdpoint::notifications {

// Calls `method` of Slack's Web API. For `"ok": false`, the error's message is Slack's error code.
Task<std::expected<policy::Document, DeliveryError>> call_slack(
    const NotificationChannels& channels, const SlackChannel& slack, std::string_view method,
    std::string json);

// Slack limits each method separately, and posts to about one per second per channel.
struct SlackRateLimits {
  Time last_post, posts_paused_until, updates_paused_until;
};

struct SlackPoster {
  const NotificationChannels& channels;
  const SlackChannel& slack;
  ledger::Ledger& ledger;
  approvals::ApprovalService& approval_service;
  SlackRateLimits& rate_limits;
};

// Updates the approval's card to its current state. Only a `parked` event posts a new card, and
// only if the approval is still pending.
Task<std::expected<void, DeliveryError>> publish_slack_card(const SlackPoster& poster,
                                                            const OutboxEntry& entry);

}  // namespace holdpoint::notifications
