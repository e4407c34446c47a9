#include "gateway/net/resolver.hpp"

#include <algorithm>

#include "gateway/net/channel.hpp"

namespace holdpoint {

Task<> Resolver::refresh_addresses(std::shared_ptr<Resolver> self) {
  std::expected<Addresses, ResolveError> resolved;
  const std::function<void()> resolve = [&] {
    resolved = self->options_.resolve(self->host_, self->port_);
  };
  self->is_refreshing_ = true;
  try {
    co_await run_on_worker(resolve, self->options_.worker_pool);
  } catch (const std::exception& error) {
    resolved = std::unexpected(ResolveError{error.what(), true});
  }
  self->is_refreshing_ = false;
  if (resolved) {
    const auto previous = std::exchange(self->addresses_, std::move(*resolved));
    if (!previous.empty()) self->prefer_address(previous.front());
    self->resolved_at_ = Instant::clock::now();
  } else {
    self->last_error_ = resolved.error().message;
    if (!resolved.error().is_temporary) self->addresses_.clear();
  }
  for (const auto& notify : std::exchange(self->waiters_, {})) notify(true);
}

Task<Expected<Resolver::Addresses>> Resolver::get_addresses(Duration timeout) {
  const auto age = Instant::clock::now() - resolved_at_;
  if (age >= options_.max_stale_age) addresses_.clear();
  const bool must_wait = addresses_.empty() || age >= options_.max_age;
  if (!is_refreshing_ && (must_wait || age >= options_.refresh_age || is_invalidated_)) {
    spawn(refresh_addresses(shared_from_this()));
    is_invalidated_ = false;
  }
  if (must_wait) {
    Channel<bool> refreshed;
    waiters_.push_back(refreshed.make_sender());
    if (!addresses_.empty()) timeout = std::min(timeout / 2, options_.stale_wait);
    if (!co_await refreshed.receive(timeout))
      last_error_ = "the name server did not answer in time";
  }
  if (addresses_.empty()) co_return std::unexpected(Error{last_error_});
  co_return addresses_;
}

void Resolver::prefer_address(const SocketAddress& address) {
  std::ranges::stable_partition(addresses_, [&](const auto& cached) { return cached == address; });
}

}  // namespace holdpoint
