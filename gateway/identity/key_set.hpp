#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "gateway/config/config.hpp"
#include "gateway/identity/jose.hpp"
#include "gateway/identity/single_flight.hpp"
#include "gateway/net/event_loop.hpp"
#include "gateway/net/tls_context.hpp"

namespace holdpoint::identity {

// One issuer's public keys, refreshed periodically. Thread-safe.
class KeySet : public std::enable_shared_from_this<KeySet> {
 public:
  using Keys = std::shared_ptr<const PublicKeys>;

  // Keys that never change.
  explicit KeySet(PublicKeys fixed);
  // Keys to fetch, starting with those of `previous`, if that is given.
  KeySet(config::Issuer issuer, TlsContext::Shared trust, const KeySet* previous);

  // Returns null if no fetch has succeeded, or the last success is too old.
  [[nodiscard]] Keys get_keys() const;
  // Incremented when a key is removed, which invalidates every cached token of this issuer.
  [[nodiscard]] const std::atomic<std::uint64_t>& get_key_generation() const {
    return key_generation_;
  }

  // Starts a fetch on the current loop if one is due.
  void refresh_if_due();
  // For a token with an unknown key id: waits for a fetch, subject to a rate limit.
  Task<> fetch_for_unknown_key();

 private:
  struct FetchState {
    Keys keys;
    Instant fetched_at, attempted_at,
        unknown_key_at;  // the last success, the last attempt, the last unknown key
    unsigned failures = 0;
    std::string last_error;  // empty after a success
  };

  [[nodiscard]] bool is_due(Instant now) const;
  void start_fetch(std::unique_lock<std::mutex>& lock);
  static Task<> run_fetch(std::shared_ptr<KeySet> self);

  void store_fetch_result(Expected<PublicKeys> downloaded);

  std::optional<config::Issuer> issuer_;  // nullopt for fixed keys
  TlsContext::Shared trust_;
  std::atomic<std::uint64_t> key_generation_ = 0;
  mutable std::mutex mutex_;
  FetchState fetched_;
  std::shared_ptr<SingleFlight<bool>> pending_fetch_;
};

}  // namespace holdpoint::identity
