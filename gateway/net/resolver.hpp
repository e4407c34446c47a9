#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gateway/net/event_loop.hpp"
#include "gateway/net/socket.hpp"

namespace holdpoint {

// getaddrinfo() does not report a record's TTL, so these ages are fixed.
struct ResolverOptions {
  WorkerPool worker_pool = WorkerPool::dns;
  // Older addresses are used while they are refreshed in the background.
  Duration refresh_age = std::chrono::seconds(10);
  // Older addresses are used only if DNS fails temporarily or does not answer within `stale_wait`.
  Duration max_age = std::chrono::seconds(30);
  Duration stale_wait = std::chrono::seconds(1);
  // Older addresses are never used.
  Duration max_stale_age = std::chrono::minutes(5);
  std::function<decltype(resolve_host)> resolve = resolve_host;
};

// Caches one host's addresses on one loop.
class Resolver : public std::enable_shared_from_this<Resolver> {
 public:
  using Addresses = std::vector<SocketAddress>;

  Resolver(std::string host, std::uint16_t port, ResolverOptions options = {})
      : host_(std::move(host)), port_(port), options_(std::move(options)) {}

  Task<Expected<Addresses>> get_addresses(Duration timeout);
  // Moves `address`, which accepted a connection, to the front.
  void prefer_address(const SocketAddress& address);
  // Makes the next get_addresses() start a refresh.
  void invalidate_cache() { is_invalidated_ = true; }

 private:
  static Task<> refresh_addresses(std::shared_ptr<Resolver> self);

  std::string host_;
  std::uint16_t port_;
  ResolverOptions options_;
  Addresses addresses_;
  std::string last_error_;
  Instant resolved_at_;
  bool is_refreshing_ = false, is_invalidated_ = false;
  std::vector<std::function<void(bool)>> waiters_;
};

}  // namespace holdpoint
