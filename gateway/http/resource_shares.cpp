#include "gateway/http/resource_shares.hpp"

#include <fmt/format.h>

#include <thread>

#include "gateway/net/channel.hpp"

namespace holdpoint::http {

HttpError make_share_error(Resource resource) {
  constexpr PerResource<std::string_view> limits{
      "limits.connections. Close some of its connections",
      "the gateway's connections to upstreams. Wait for some of its calls to end",
      "limits.buffer_bytes, the memory for large bodies. Wait for some of its calls to end"};
  return HttpError::make_overloaded(fmt::format("This caller is at its share of {}, and try again.",
                                                limits.at(std::to_underlying(resource))));
}

Task<> CallerAccount::run_on_worker(const std::function<void()>& work) {
  static const std::size_t max_worker_count =
      std::max(1U, std::thread::hardware_concurrency() * 3 / 4);
  Channel<bool> granted;
  std::unique_lock lock(mutex_);
  bool has_worker = worker_count_ < max_worker_count;
  if (has_worker) {
    ++worker_count_;
  } else {
    worker_waiters_.push_back(granted.make_sender());
  }
  lock.unlock();
  while (!has_worker) has_worker = (co_await granted.receive(std::chrono::hours(1))).has_value();
  const std::unique_ptr<CallerAccount, void (*)(CallerAccount*)> release_on_exit(
      this, [](CallerAccount* account) { account->release_worker(); });
  co_await holdpoint::run_on_worker(work);
}

void CallerAccount::release_worker() {
  const std::scoped_lock lock(mutex_);
  if (worker_waiters_.empty()) {
    --worker_count_;
    return;
  }
  worker_waiters_.front()(true);
  worker_waiters_.pop_front();
}

std::shared_ptr<CallerAccount> ResourcePool::get_account(std::string_view tenant,
                                                         std::string_view name) {
  const std::scoped_lock lock(mutex_);
  if (accounts_.size() >= purge_size_) {
    std::erase_if(accounts_, [](const auto& entry) { return entry.second.expired(); });
    purge_size_ = std::max(min_purge_size, accounts_.size() * 2);
  }
  auto& entry = accounts_[{std::string(tenant), std::string(name)}];
  auto account = entry.lock();
  if (!account) entry = account = std::make_shared<CallerAccount>(tenant, name);
  return account;
}

void Reservation::set_account(CallerAccount* account) {
  release();
  account_ = account;
}

// `pool_use` includes this reservation.
std::size_t Reservation::compute_max_amount(std::size_t pool_use) const {
  if (pool_use == amount_) return SIZE_MAX;
  const std::size_t caller_use = account_ != nullptr ? account_->used_[index_].load() : amount_;
  const std::size_t capacity = pool_.capacities_[index_];
  const std::size_t left_by_others =
      capacity - std::min(capacity, pool_use - std::min(pool_use, caller_use));
  // The last unit goes only to a caller that has none.
  const std::size_t share =
      std::max(std::min<std::size_t>(left_by_others, 1),
               left_by_others / (share_to_free_ratio + 1) * share_to_free_ratio);
  return amount_ + share - std::min(share, caller_use);
}

std::size_t Reservation::get_max_amount() const { return compute_max_amount(pool_.used_[index_]); }

bool Reservation::grow_to(std::size_t amount) {
  if (amount <= amount_) return true;
  const std::size_t added = amount - amount_;
  auto& pool_use = pool_.used_[index_];
  std::size_t previous_use = pool_use;
  do {
    if (amount > compute_max_amount(previous_use)) return false;
  } while (!pool_use.compare_exchange_weak(previous_use, previous_use + added));
  if (account_ != nullptr) account_->used_[index_] += added;
  amount_ = amount;
  return true;
}

void Reservation::shrink_to(std::size_t amount) {
  if (amount >= amount_) return;
  const std::size_t released = std::exchange(amount_, amount) - amount;
  if (account_ != nullptr) account_->used_[index_] -= released;
  pool_.used_[index_] -= released;
}

}  // namespace holdpoint::http
