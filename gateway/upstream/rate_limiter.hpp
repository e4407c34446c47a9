#pragma once

#include <cstdint>
#include <expected>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "approval/principal.hpp"
#include "policy/base/time.hpp"
#include "policy/model/policy.hpp"

namespace holdpoint::upstream {

// Enforces one API's `limits`. Shared by all threads, and kept across reloads.
class RateLimiter {
 public:
  struct Charge {
    const policy::Limits& limits;
    const approval::Principal& caller;
    std::string_view run;
  };
  struct Exceeded {
    std::string message;
    std::optional<Duration> retry_after;  // empty if waiting would not help
  };

  // An agent must leave one token in the bucket for every four that it recently took, so it cannot
  // starve the others. A call with a `max_wait`, which is an approved one, may take any token.
  //
  // Charges both limits or neither. Returns how long the call must wait for its rate token, at most
  // `max_wait`.
  std::expected<Duration, Exceeded> charge_call(const Charge& call, Instant now,
                                                Duration max_wait = {});
  // Reverts the charge of a call that was not sent.
  void refund_call(const Charge& call);

 private:
  struct Run {
    std::string key;
    std::int64_t call_count = 0;
    Instant started_at, used_at;
  };
  // An agent's token count, decaying with a time constant of one minute.
  struct RecentUse {
    double token_count = 0;
    Instant updated_at;
  };
  double& find_recent_use(std::size_t key, Instant now);
  Run& find_or_create_run(const Charge& call, Instant now);

  std::mutex mutex_;
  double spent_tokens_ = 0;  // tokens missing from a full bucket
  double rate_ = 0;          // the size of that bucket at the last charge
  Instant refilled_at_;
  std::unordered_map<std::size_t, RecentUse> use_by_agent_;
  // The waiter: the refused agent with the lowest recent use, until it gets a token or expires.
  std::size_t waiter_key_ = 0;
  Instant waiter_expiry_;
  std::list<Run> runs_;  // least recently used first
  std::unordered_map<std::string_view, std::list<Run>::iterator> by_key_;
};

}  // namespace holdpoint::upstream
