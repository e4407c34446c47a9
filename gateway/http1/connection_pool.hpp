#pragma once

#include <atomic>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <cstdint>
#include <expected>
#include <memory>
#include <string>
#include <vector>

#include "gateway/http/egress_proxy.hpp"
#include "gateway/http/send_error.hpp"
#include "gateway/http1/message_reader.hpp"
#include "gateway/http1/message_writer.hpp"
#include "gateway/net/deadline.hpp"
#include "gateway/net/resolver.hpp"

namespace holdpoint::http {

inline constexpr std::chrono::seconds max_idle_time(30);

// Counts one outgoing connection, from before it is opened until it is closed.
class ConnectionPermit {
 public:
  // Leaves file descriptors for the listeners and the ledger.
  static inline std::atomic<std::size_t> max_count = SIZE_MAX;

  ConnectionPermit() : is_over_limit_(++open_count > max_count) {}
  ~ConnectionPermit() { --open_count; }
  ConnectionPermit(const ConnectionPermit&) = delete;
  ConnectionPermit& operator=(const ConnectionPermit&) = delete;
  [[nodiscard]] bool is_over_limit() const { return is_over_limit_; }

 private:
  static inline std::atomic<std::size_t> open_count = 0;
  bool is_over_limit_;
};

struct PooledConnection {
  std::unique_ptr<ConnectionPermit> permit;
  std::unique_ptr<TcpStream> stream;
  MessageReader reader{*stream, MessageReader::MessageKind::responses};
  MessageWriter writer{*stream};
  Instant opened_at = Instant::clock::now();
  Instant last_response_at;
  Duration idle_timeout{};
  std::size_t response_count = 0;
};

// Opens one loop's connections to one origin, directly or through the egress proxy, and keeps the
// idle ones.
class ConnectionPool
    : public boost::intrusive_ref_counter<ConnectionPool, boost::thread_unsafe_counter> {
 public:
  using Shared = boost::intrusive_ptr<ConnectionPool>;
  // An older connection starts no request, so that traffic follows a change in DNS.
  static inline Duration max_connection_age = std::chrono::seconds(60);

  static Shared get_for_origin(const Origin& origin);
  explicit ConnectionPool(Origin origin);

  // Returns an open connection that had a response within `max_idle`, or null.
  std::unique_ptr<PooledConnection> take_idle_connection(Duration max_idle);
  Task<std::expected<std::unique_ptr<PooledConnection>, SendError>> open_connection(
      Duration timeout);
  // The connection's request and response must both be complete.
  void release_connection(std::unique_ptr<PooledConnection> connection);

  // The proxy that must get requests in absolute form. Null if connections reach the origin
  // directly or through a CONNECT tunnel.
  [[nodiscard]] const ProxyServer* get_request_proxy() const {
    return origin_.trust || origin_.is_tunnel ? nullptr : proxy_;
  }

 private:
  Task<std::expected<Resolver::Addresses, SendError>> resolve_first_hop(const Deadline& deadline);
  Task<Expected<std::unique_ptr<TcpStream>>> connect_first_hop(const Resolver::Addresses& addresses,
                                                               const Deadline& deadline);
  Task<Expected<void>> open_proxy_tunnel(PooledConnection& connection, const Deadline& deadline);
  void close_stale_connections();

  Origin origin_;
  const ProxyServer* proxy_;
  std::string first_hop_name_;          // for messages: the origin, or else its proxy
  std::shared_ptr<Resolver> resolver_;  // for the first hop
  TlsSession::Ticket ticket_;
  std::vector<std::unique_ptr<PooledConnection>> idle_;  // ordered by `last_response_at`
  Timer sweep_timer_{[this] { close_stale_connections(); }};
  Instant used_at_ = Instant::clock::now();
  bool is_sweep_scheduled_ = false;
};

std::string describe_proxy_refusal(const ProxyServer& proxy, const Origin& origin, int status);

}  // namespace holdpoint::http
