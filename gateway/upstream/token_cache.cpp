#include "gateway/upstream/token_cache.hpp"

#include <algorithm>

namespace holdpoint::upstream {

Task<TokenCache::Outcome> TokenCache::get_token(std::string subject, Time now) {
  std::unique_lock lock(mutex_);
  if (entries_.size() >= capacity_ && !entries_.contains(subject)) evict_entries(now);
  // An entry with a request in flight is never erased, so this reference survives the co_await.
  CacheEntry& entry = entries_[subject];
  const bool should_refresh = !entry.flight && now >= entry.refresh_at;
  if (!should_refresh) {
    const auto credential = now < entry.expires_at ? entry.credential : nullptr;
    const auto failure = entry.failure;
    const auto flight = entry.flight;
    lock.unlock();
    if (credential) co_return credential;
    if (flight) co_return co_await flight->wait_for_result();
    co_return std::unexpected(failure.value());
  }

  const auto flight = entry.flight = std::make_shared<identity::SingleFlight<Outcome>>();
  lock.unlock();
  const Instant start_time = Instant::clock::now();
  const auto issued = co_await request_token_(subject, now);
  const auto elapsed = std::chrono::duration_cast<Duration>(Instant::clock::now() - start_time);
  lock.lock();
  entry.flight = nullptr;
  const Outcome outcome = store_result(entry, issued, issued ? now : now + elapsed);
  lock.unlock();
  flight->set_result(outcome);
  co_return outcome;
}

TokenCache::Outcome TokenCache::store_result(
    CacheEntry& entry, const std::expected<IssuedToken, CredentialError>& issued, Time now) const {
  if (issued) {
    entry.credential = factory_.create_token_credential(issued->text);
    entry.expires_at = now + issued->lifetime;
    entry.refresh_at =
        entry.expires_at - std::min<Duration>(issued->lifetime / 2, std::chrono::seconds(30));
    entry.failure.reset();
    return entry.credential;
  }
  entry.failure = issued.error();
  entry.refresh_at = now + std::chrono::seconds(1);
  if (issued.error().cause != CredentialError::Cause::issuer_failed) entry.expires_at = now;
  if (now < entry.expires_at) return entry.credential;
  entry.credential = nullptr;
  return std::unexpected(issued.error());
}

void TokenCache::evict_entries(Time now) {
  std::erase_if(entries_, [&](const auto& item) {
    return !item.second.flight && item.second.expires_at <= now;
  });
  // Evicts a quarter of the capacity, to amortize the cost of the scan.
  for (auto at = entries_.begin(); at != entries_.end() && entries_.size() > capacity_ * 3 / 4;) {
    at = at->second.flight ? std::next(at) : entries_.erase(at);
  }
}

void TokenCache::remove_token(const UpstreamCredential& credential) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const auto& item) {
    return !item.second.flight && item.second.credential.get() == &credential;
  });
}

std::size_t TokenCache::size() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

}  // namespace holdpoint::upstream
