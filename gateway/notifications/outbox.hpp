#pragma once

#include <functional>
#include <memory>

#include "gateway/approvals/approval_service.hpp"
#include "gateway/net/task.hpp"
#include "gateway/notifications/channels.hpp"
#include "ledger/ledger.hpp"

namespace holdpoint::notifications {

using ChannelsGetter = std::function<std::shared_ptr<const NotificationChannels>()>;

// Delivers each entry at least once, for as long as the loop runs. Every destination has its own
// queue, so an unavailable destination does not delay the others.
Task<> deliver_outbox(ledger::Ledger& ledger, approvals::ApprovalService& approval_service,
                      ChannelsGetter current);

}  // namespace holdpoint::notifications
