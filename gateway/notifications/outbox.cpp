#include "gateway/notifications/outbox.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "gateway/net/channel.hpp"
#include "gateway/notifications/outbox_entry.hpp"
#include "gateway/notifications/post.hpp"
#include "gateway/notifications/slack.hpp"
#include "gateway/notifications/webhook.hpp"
#include "gateway/telemetry/notice.hpp"
#include "gateway/ttl_store/ttl_store.hpp"

namespace holdpoint::notifications {
namespace {

using Rows = std::vector<ledger::RowPtr>;

constexpr Duration outbox_poll_interval = std::chrono::seconds(1);
constexpr Duration max_retry_delay = std::chrono::minutes(10);
constexpr Duration gone_pause = std::chrono::hours(1);
// How long other replicas skip a claimed entry. Exceeds the timeout of a delivery attempt.
constexpr Duration entry_lease = delivery_timeout + std::chrono::seconds(15);
constexpr std::size_t max_concurrent_webhooks = 32;

struct Destination {
  std::string queue, label;
  std::size_t max_concurrency = 1;
  std::function<Task<std::expected<void, DeliveryError>>(const std::string& id, const OutboxEntry&)>
      deliver;
  std::shared_ptr<const NotificationChannels> channels;
  bool is_rate_limited_per_method = false;  // otherwise Retry-After pauses the whole queue
};

// The in-memory state of one destination's queue.
struct QueueState {
  bool busy = false, failing = false;
  Time paused_until;
  SlackRateLimits slack_rate_limits;
  std::shared_ptr<const NotificationChannels> gone_in;  // the configuration that got a 410
  std::size_t in_flight_count = 0;
};

Duration get_retry_delay(std::int64_t failure_count) {
  const auto doublings = std::min<std::int64_t>(failure_count - 1, 10);
  return std::min<Duration>(std::chrono::seconds(1 << doublings), max_retry_delay);
}

class Outbox {
 public:
  Outbox(ledger::Ledger& ledger, approvals::ApprovalService& approval_service)
      : ledger_(ledger), approval_service_(approval_service) {}

  Task<> run_delivery_loop(const ChannelsGetter& current) {
    ledger_.subscribe_to_changes([send_wakeup = send_wakeup_](const ledger::ChangeBatch& batch) {
      const auto is_new_entry = [](const ledger::RowChange& change) {
        return change.kind == ledger::Kind::outbox && change.version == 1;
      };
      if (std::ranges::any_of(batch.changes, is_new_entry)) send_wakeup(true);
    });
    spawn(remove_expired_entries());
    for (;;) {
      for (auto& destination : list_destinations(current())) {
        QueueState& queue = queues_[destination.queue];
        if (queue.gone_in && queue.gone_in != destination.channels) {
          queue.gone_in.reset();
          queue.paused_until = {};
        }
        if (queue.busy || queue.paused_until > ledger_.get_time()) continue;
        spawn(process_batch(std::move(destination), queue));
      }
      do {
        co_await wakeups_.receive(outbox_poll_interval);
      } while (wakeups_.size() > 0);
      ++wakeup_count_;
    }
  }

 private:
  std::vector<Destination> list_destinations(
      const std::shared_ptr<const NotificationChannels>& channels) {
    std::vector<Destination> destinations;
    for (const auto& webhook : channels->webhooks) {
      destinations.push_back(
          {webhook.queue, fmt::format("webhook {}", destinations.size() + 1),
           max_concurrent_webhooks,
           [this, channels, &webhook](const std::string& id, const OutboxEntry& entry) {
             return send_webhook(*channels, webhook, id, entry, ledger_.get_time());
           },
           channels});
    }
    for (const auto& slack : channels->slack) {
      const SlackPoster poster{*channels, slack, ledger_, approval_service_,
                               queues_[slack.queue].slack_rate_limits};
      destinations.push_back({slack.queue, "Slack channel " + slack.config.channel, 1,
                              [poster](const std::string& /*id*/, const OutboxEntry& entry) {
                                return publish_slack_card(poster, entry);
                              },
                              channels, true});
    }
    return destinations;
  }

  // Delivers the entries of one approval in order, and those of different approvals concurrently.
  Task<> process_batch(Destination destination, QueueState& queue) {
    queue.busy = true;
    const auto initial_wakeup_count = wakeup_count_;
    const ledger::Query first{.indexes = {destination.queue},
                              .kind = ledger::Kind::outbox,
                              .limit = destination.max_concurrency};
    const Rows rows = co_await ttl_store::scan_rows(ledger_, first);
    std::map<std::string, Rows> by_approval;
    for (const auto& row : rows) {
      OutboxEntry entry;
      const bool due = Time(Duration(row->index_entries.front().rank)) <= ledger_.get_time();
      if (due && deserialize(row->data, entry)) by_approval[entry.approval_id].push_back(row);
    }
    queue.in_flight_count = by_approval.size();
    for (auto& [id, entries] : by_approval) {
      spawn(deliver_in_order(destination, queue, std::move(entries)));
    }
    if (!by_approval.empty()) co_return;
    queue.busy = false;
    if (wakeup_count_ != initial_wakeup_count) send_wakeup_(true);  // a wakeup skipped this queue
  }

  Task<> deliver_in_order(Destination destination, QueueState& queue, Rows rows) {
    for (auto& row : rows) {
      if (queue.paused_until <= ledger_.get_time())
        co_await deliver_entry(destination, queue, std::move(row));
    }
    if (--queue.in_flight_count > 0) co_return;
    queue.busy = false;
    send_wakeup_(true);
  }

  Task<> deliver_entry(const Destination& destination, QueueState& queue, ledger::RowPtr row) {
    OutboxEntry entry;
    if (!deserialize(row->data, entry)) co_return;
    if (ledger_.is_shared()) row = co_await reschedule_entry(row, entry, entry_lease);
    if (!row) co_return;
    std::optional<Duration> retry_delay;
    const auto delivered = co_await destination.deliver(row->id, entry);
    if (!delivered) {
      retry_delay = handle_delivery_error(destination, queue, entry, delivered.error());
    } else if (std::exchange(queue.failing, false)) {
      telemetry::log_notice(destination.label + " takes notifications again");
    }
    bool recorded = false;
    if (retry_delay) {
      recorded = co_await reschedule_entry(row, entry, *retry_delay) != nullptr;
    } else {
      const Rows done{row};
      recorded = co_await ttl_store::remove_rows(ledger_, done) == ledger::CommitStatus::committed;
    }
    // Without this pause, a read-only ledger would cause an unbounded loop of redeliveries.
    if (!recorded) queue.paused_until = ledger_.get_time() + entry_lease;
  }

  Task<ledger::RowPtr> reschedule_entry(const ledger::RowPtr& row, const OutboxEntry& entry,
                                        Duration delay) {
    auto later = build_outbox_row(row->id, row->index_entries.front().index, entry,
                                  ledger_.get_time() + delay);
    return ttl_store::replace_row(ledger_, row, std::move(later));
  }

  // Returns the delay until the next attempt, or nullopt to drop the entry.
  std::optional<Duration> handle_delivery_error(const Destination& destination, QueueState& queue,
                                                OutboxEntry& entry, const DeliveryError& error) {
    using enum DeliveryError::Kind;
    if (error.kind == deferred) return error.retry_after;
    if (error.kind == permanent) {
      telemetry::log_notice(
          fmt::format("{} refused a notification for approval {}, which is dropped: {}",
                      destination.label, entry.approval_id, error.message));
      return std::nullopt;
    }
    if (error.kind == gone) {
      const Time now = ledger_.get_time();
      if (std::exchange(queue.paused_until, now + gone_pause) <= now) {
        telemetry::log_notice(destination.label +
                              " answered 410 Gone. Its notifications are kept, and delivery is "
                              "paused for an hour or until a reload");
      }
      queue.gone_in = destination.channels;
      queue.failing = true;
      return get_retry_delay(1);
    }
    if (!std::exchange(queue.failing, true)) {
      telemetry::log_notice(fmt::format("{} did not take a notification, which is kept: {}",
                                        destination.label, error.message));
    }
    if (!destination.is_rate_limited_per_method) {
      queue.paused_until = std::max(queue.paused_until, ledger_.get_time() + error.retry_after);
    }
    return std::max(get_retry_delay(++entry.failure_count), error.retry_after);
  }

  Task<> remove_expired_entries() {
    for (;;) {
      co_await sleep_for(std::chrono::minutes(1));
      const auto removed_count =
          co_await ttl_store::remove_expired_rows(ledger_, ledger::Kind::outbox);
      if (removed_count > 0)
        telemetry::log_notice(fmt::format(
            "dropped {} notifications that were not delivered within 3 days", removed_count));
    }
  }

  ledger::Ledger& ledger_;
  approvals::ApprovalService& approval_service_;
  std::map<std::string, QueueState> queues_;
  Channel<bool> wakeups_;
  std::function<void(bool)> send_wakeup_ = wakeups_.make_sender();
  std::uint64_t wakeup_count_ = 0;
};

}  // namespace

Task<> deliver_outbox(ledger::Ledger& ledger, approvals::ApprovalService& approval_service,
                      ChannelsGetter current) {
  Outbox outbox(ledger, approval_service);
  co_await outbox.run_delivery_loop(current);
}

}  // namespace holdpoint::notifications
