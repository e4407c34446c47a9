#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gateway/approvals/approval_service.hpp"
#include "gateway/identity/identity.hpp"
#include "gateway/net/task.hpp"
#include "gateway/notifications/channels.hpp"

namespace holdpoint::notifications {

// A click on a card's button, with a verified Slack signature.
struct SlackClick {
  std::vector<const SlackChannel*>
      signers;  // the channels whose signing secret matched; never empty
  std::string user, channel;
  std::string action;  // "approve", "reject", or another action, which is ignored
  std::string approval_id, digest;
};

// Checks the signature and its age before anything is decoded.
Expected<SlackClick> parse_slack_click(const NotificationChannels& channels, HeaderViews headers,
                                       std::string_view body, Time now);

// Submits the decision as the person mapped to the Slack user, with the usual authorization. An
// error is posted as an ephemeral message to that user.
Task<> handle_slack_click(const SlackClick& click, const NotificationChannels& channels,
                          const identity::Identity& identity,
                          approvals::ApprovalService& approval_service);

}  // namespace holdpoint::notifications
