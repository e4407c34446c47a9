#include "gateway/upstream/rate_limiter.hpp"

#include <fmt/format.h>

#include <cmath>

#include "gateway/http/resource_shares.hpp"
#include "policy/base/crypto.hpp"

namespace holdpoint::upstream {
namespace {

constexpr std::size_t max_runs = 10'000, max_agents = 10'000;
constexpr std::chrono::hours counter_lifetime(1);
using Minutes = std::chrono::duration<double, std::ratio<60>>;

// Hashed, so that a long run name takes no more memory. No part can hold a line break.
std::string compute_run_key(const RateLimiter::Charge& call) {
  const auto& caller = call.caller;
  return compute_sha256({caller.tenant, "\n", caller.actor, "\n", caller.person, "\n", call.run});
}

std::size_t compute_agent_key(const approval::Principal& agent) {
  const std::hash<std::string> hash;
  return hash(agent.tenant) * 31 + hash(agent.actor);
}

}  // namespace

double& RateLimiter::find_recent_use(std::size_t key, Instant now) {
  if (use_by_agent_.size() >= max_agents && !use_by_agent_.contains(key)) use_by_agent_.clear();
  RecentUse& use = use_by_agent_[key];
  use.token_count *= std::exp(-Minutes(now - std::exchange(use.updated_at, now)).count());
  return use.token_count;
}

RateLimiter::Run& RateLimiter::find_or_create_run(const Charge& call, Instant now) {
  auto key = compute_run_key(call);
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    runs_.splice(runs_.end(), runs_, found->second);
  } else {
    if (runs_.size() == max_runs) {
      by_key_.erase(runs_.front().key);
      runs_.pop_front();
    }
    runs_.push_back({std::move(key), 0, now, now});
    by_key_.emplace(runs_.back().key, std::prev(runs_.end()));
  }
  Run& run = runs_.back();
  if (now - (call.run.empty() ? run.started_at : run.used_at) >= counter_lifetime) {
    run.call_count = 0;
    run.started_at = now;
  }
  run.used_at = now;
  return run;
}

std::expected<Duration, RateLimiter::Exceeded> RateLimiter::charge_call(const Charge& call,
                                                                        Instant now,
                                                                        Duration max_wait) {
  const auto& per_run = call.limits.max_calls_per_run;
  const auto& per_minute = call.limits.rate_per_minute;
  if (!per_run && !per_minute) return Duration::zero();

  const std::scoped_lock lock(mutex_);
  Run* const run = per_run ? &find_or_create_run(call, now) : nullptr;
  if (per_run && run->call_count >= *per_run) {
    return std::unexpected(Exceeded{fmt::format(
        "{} reached this API's limits.max_calls_per_run of {}.",
        call.run.empty() ? "This hour's calls outside a Holdpoint-Run have" : "This run has",
        *per_run)});
  }
  Duration wait{};
  if (per_minute) {
    const auto rate = static_cast<double>(*per_minute);
    now = std::max(now, refilled_at_);  // another thread may have read the clock later
    spent_tokens_ = std::max(
        0.0, spent_tokens_ - Minutes(now - std::exchange(refilled_at_, now)).count() * rate);
    // Tokens spent at a higher rate could take hours to refill at a lower one.
    if (rate < std::exchange(rate_, rate)) spent_tokens_ = std::min(spent_tokens_, rate);
    const std::size_t agent_key = compute_agent_key(call.caller);
    const double waiter_use = now < waiter_expiry_ ? find_recent_use(waiter_key_, now) : HUGE_VAL;
    double& recent_use = find_recent_use(agent_key, now);
    // At a low rate the share rounds down to no token, so one is also withheld for the waiter.
    const double withheld =
        max_wait > Duration::zero()
            ? 0
            : std::max(std::min(rate - 1, std::floor(recent_use / http::share_to_free_ratio)),
                       waiter_use < recent_use ? 1.0 : 0.0);
    wait = std::chrono::ceil<Duration>(
        Minutes(std::max(0.0, spent_tokens_ + withheld + 1 - rate) / rate));
    if (wait > max_wait) {
      if (recent_use <= waiter_use) {
        waiter_key_ = agent_key;
        waiter_expiry_ = now + wait + std::chrono::ceil<Duration>(Minutes(1 / rate));
      }
      const bool is_empty = spent_tokens_ + 1 > rate;
      return std::unexpected(
          Exceeded{fmt::format("{} API's limits.rate_per_minute of {} is used up.",
                               is_empty ? "This" : "This agent's share of this", *per_minute),
                   wait});
    }
    spent_tokens_ += 1;
    recent_use += 1;
    if (agent_key == waiter_key_) waiter_expiry_ = {};
  }
  if (run != nullptr) ++run->call_count;
  return wait;
}

void RateLimiter::refund_call(const Charge& call) {
  const std::scoped_lock lock(mutex_);
  if (call.limits.rate_per_minute) {
    spent_tokens_ = std::max(0.0, spent_tokens_ - 1);
    double& recent_use = find_recent_use(compute_agent_key(call.caller), refilled_at_);
    recent_use = std::max(0.0, recent_use - 1);
  }
  if (!call.limits.max_calls_per_run) return;
  const auto found = by_key_.find(compute_run_key(call));
  if (found != by_key_.end() && found->second->call_count > 0) --found->second->call_count;
}

}  // namespace holdpoint::upstream
