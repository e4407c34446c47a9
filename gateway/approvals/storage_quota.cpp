#include "gateway/approvals/storage_quota.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace holdpoint::approvals {
namespace {

// Approximates the record, its index entries and its audit events.
constexpr std::int64_t record_overhead_bytes = 2048;
constexpr Duration quota_cleanup_interval = std::chrono::minutes(10);

}  // namespace

void StorageQuota::drain_bucket(Bucket& bucket) const {
  using Days = std::chrono::duration<double, std::chrono::days::period>;
  const Instant now = repository_.get_steady_time();
  const Days elapsed = now - std::exchange(bucket.drained_at, now);
  const auto max_bytes = static_cast<double>(repository_.get_settings().max_parked_bytes_per_agent);
  bucket.used_bytes = std::max(0.0, bucket.used_bytes - elapsed.count() * max_bytes);
}

ServiceResult<void> StorageQuota::charge_call(const approval::Record& record) {
  const std::int64_t max_bytes = repository_.get_settings().max_parked_bytes_per_agent;
  const std::int64_t bytes = record.payloads.request_bytes + record.payloads.view_bytes +
                             std::ssize(record.reason) + record_overhead_bytes;
  std::string agent = IndexKeyBuilder::get_pending_counter_name(record.caller);
  Bucket& bucket = buckets_[agent];
  drain_bucket(bucket);
  const auto used_bytes = static_cast<std::int64_t>(bucket.used_bytes);
  if (used_bytes + bytes > max_bytes) {
    return std::unexpected(HttpError{
        429, "storage_quota_exceeded",
        fmt::format("This call was not sent or parked: it needs {} bytes of storage, and this "
                    "agent's unapproved calls have used {} of limits.parked_bytes_per_agent, which "
                    "is {} in 24 hours. Withdrawing calls frees nothing. Tell the user.",
                    bytes, used_bytes, max_bytes)});
  }
  bucket.used_bytes += static_cast<double>(bytes);
  pending_charges_[record.id] = {std::move(agent), bytes, record.expires_at};
  return {};
}

void StorageQuota::refund_call(const std::string& approval_id) {
  const auto charge = pending_charges_.extract(approval_id);
  if (!charge) return;
  double& used_bytes = buckets_[charge.mapped().agent].used_bytes;
  used_bytes = std::max(0.0, used_bytes - static_cast<double>(charge.mapped().bytes));
}

void StorageQuota::handle_approval_change(const approval::Record& record) {
  if (record.status == approval::Status::pending) return;
  if (record.status <= approval::Status::failed) {
    refund_call(record.id);
  } else {
    pending_charges_.erase(record.id);
  }
}

void StorageQuota::remove_expired_entries() {
  if (repository_.get_steady_time() < next_cleanup_at_) return;
  next_cleanup_at_ = repository_.get_steady_time() + quota_cleanup_interval;
  // A charge remains if its approval's change was lost in a gap of the feed.
  const Time cutoff = repository_.get_time() - quota_cleanup_interval;
  std::erase_if(pending_charges_,
                [&](const auto& entry) { return entry.second.expires_at < cutoff; });
  for (auto& [agent, bucket] : buckets_) drain_bucket(bucket);
  std::erase_if(buckets_, [](const auto& entry) { return entry.second.used_bytes == 0; });
}

}  // namespace holdpoint::approvals
