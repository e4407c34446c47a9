#include "gateway/identity/key_set.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "gateway/identity/discovery.hpp"
#include "gateway/telemetry/notice.hpp"

namespace holdpoint::identity {
namespace {

constexpr std::chrono::seconds unknown_key_interval(30), max_retry_delay(30);
constexpr std::chrono::hours max_stale_duration(1);

bool has_elapsed(Duration interval, Instant since, Instant now) {
  return since == Instant() || now - since >= interval;
}

bool contains_all_keys(const PublicKeys& before, const PublicKeys& after) {
  return std::ranges::all_of(before, [&](const PublicKey& key) {
    return std::ranges::find(after, key.text, &PublicKey::text) != after.end();
  });
}

}  // namespace

KeySet::KeySet(PublicKeys fixed) : fetched_{std::make_shared<const PublicKeys>(std::move(fixed))} {}

KeySet::KeySet(config::Issuer issuer, TlsContext::Shared trust, const KeySet* previous)
    : issuer_(std::move(issuer)), trust_(std::move(trust)) {
  if (previous == nullptr || !previous->issuer_ ||
      previous->issuer_->jwks_url != issuer_->jwks_url ||
      previous->issuer_->claims.has_default_subject != issuer_->claims.has_default_subject)
    return;
  const std::lock_guard lock(previous->mutex_);
  fetched_ = previous->fetched_;
}

KeySet::Keys KeySet::get_keys() const {
  const std::lock_guard lock(mutex_);
  return fetched_.keys;
}

bool KeySet::is_due(Instant now) const {
  if (fetched_.failures == 0) return has_elapsed(issuer_->refresh, fetched_.fetched_at, now);
  const std::chrono::seconds backoff(1 << std::min(fetched_.failures - 1, 5U));
  return has_elapsed(std::min<Duration>({backoff, max_retry_delay, issuer_->refresh}),
                     fetched_.attempted_at, now);
}

void KeySet::refresh_if_due() {
  std::unique_lock lock(mutex_);
  if (issuer_ && !pending_fetch_ && is_due(Instant::clock::now())) start_fetch(lock);
}

Task<> KeySet::fetch_for_unknown_key() {
  std::unique_lock lock(mutex_);
  const Instant now = Instant::clock::now();
  // With no keys, every token is refused, so the retry interval is shorter.
  const bool can_fetch = fetched_.keys
                             ? has_elapsed(unknown_key_interval, fetched_.unknown_key_at, now)
                             : has_elapsed(std::chrono::seconds(1), fetched_.attempted_at, now);
  if (issuer_ && !pending_fetch_ && can_fetch) {
    if (fetched_.keys) fetched_.unknown_key_at = now;
    start_fetch(lock);
    lock.lock();
  }
  const auto pending_fetch = pending_fetch_;
  lock.unlock();
  if (pending_fetch) co_await pending_fetch->wait_for_result();
}

void KeySet::start_fetch(std::unique_lock<std::mutex>& lock) {
  pending_fetch_ = std::make_shared<SingleFlight<bool>>();
  lock.unlock();
  spawn(run_fetch(shared_from_this()));
}

Task<> KeySet::run_fetch(std::shared_ptr<KeySet> self) {
  auto downloaded = co_await fetch_keys(*self->issuer_, self->trust_);
  self->store_fetch_result(std::move(downloaded));
}

void KeySet::store_fetch_result(Expected<PublicKeys> downloaded) {
  std::unique_lock lock(mutex_);
  const Keys before = fetched_.keys;
  const Instant now = fetched_.attempted_at = Instant::clock::now();
  const std::string error = downloaded ? "" : downloaded.error().message;
  const bool is_new_outcome = std::exchange(fetched_.last_error, error) != error;
  if (downloaded) {
    fetched_.keys = std::make_shared<const PublicKeys>(std::move(*downloaded));
    fetched_.fetched_at = now;
    fetched_.failures = 0;
  } else {
    ++fetched_.failures;
    if (now - fetched_.fetched_at > issuer_->refresh + max_stale_duration) fetched_.keys = nullptr;
  }
  if (before && (!fetched_.keys || !contains_all_keys(*before, *fetched_.keys))) ++key_generation_;
  const auto pending_fetch = std::move(pending_fetch_);
  lock.unlock();

  if (is_new_outcome) {
    telemetry::log_notice(
        downloaded ? fmt::format("fetched the keys of {} again", issuer_->issuer)
                   : fmt::format("cannot fetch the keys of {}: {}", issuer_->issuer, error));
  }
  pending_fetch->set_result(downloaded.has_value());
}

}  // namespace holdpoint::identity
