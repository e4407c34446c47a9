#include "gateway/http1/connection_pool.hpp"

#include <fmt/format.h>

#include <map>

#include "gateway/net/ip_address.hpp"

namespace holdpoint::http {
namespace {

constexpr std::chrono::seconds sweep_interval(1);
constexpr std::chrono::minutes max_unused_time(2);
constexpr std::size_t max_idle_connections = 256;
// A connection that was reused before and responded this recently is assumed to be open. Under
// load, that saves one system call per request.
constexpr Duration recent_response_window(5);

// A request written just as the server closes cannot be retried, so the gateway closes first.
Duration get_keep_alive_timeout(const MessageHead& response) {
  constexpr std::string_view prefix = "timeout=";
  Duration timeout = max_idle_time;
  const auto keep_alive = find_header(response.headers, "Keep-Alive").value_or("");
  ascii::for_each_item(keep_alive, ',', [&](std::string_view item) {
    if (!ascii::istarts_with(item, prefix)) return;
    if (const auto seconds = ascii::parse_integer<std::uint32_t>(item.substr(prefix.size()))) {
      timeout = std::min<Duration>(timeout, std::chrono::seconds(*seconds) * 3 / 4);
    }
  });
  return timeout;
}

std::unexpected<SendError> make_connect_error(const Deadline& deadline, std::string message) {
  return std::unexpected(
      SendError{.timed_out = deadline.has_passed(), .message = std::move(message)});
}

// An agent chooses the hosts under a wildcard, so their lookups must not delay those of APIs.
std::shared_ptr<Resolver> create_resolver(const Origin& origin) {
  return std::make_shared<Resolver>(
      origin.host, origin.port,
      ResolverOptions{origin.requires_public_address ? WorkerPool::wildcard_dns : WorkerPool::dns});
}

Task<std::expected<Resolver::Addresses, SendError>> resolve_addresses(Resolver& resolver,
                                                                      std::string_view name,
                                                                      bool must_be_public,
                                                                      const Deadline& deadline) {
  auto addresses = co_await resolver.get_addresses(deadline.get_remaining());
  if (!addresses) {
    co_return make_connect_error(
        deadline, fmt::format("cannot look up {}: {}", name, addresses.error().message));
  }
  if (must_be_public && !std::ranges::all_of(*addresses, is_public_address, get_ip_address)) {
    co_return std::unexpected(SendError{
        .message = fmt::format("{} resolves to a loopback, private or link-local address", name),
        .is_address_forbidden = true});
  }
  co_return std::move(*addresses);
}

}  // namespace

std::string describe_proxy_refusal(const ProxyServer& proxy, const Origin& origin, int status) {
  std::string_view cause;
  if (status == 407) cause = ": it needs a valid user and password in its URL";
  if (status == 508) cause = ": it leads back to this gateway";
  return fmt::format("the proxy in {} answered {} for {}{}", proxy.variable, status,
                     origin.authority, cause);
}

ConnectionPool::Shared ConnectionPool::get_for_origin(const Origin& origin) {
  // A wildcard tunnel matches an unbounded set of hosts, so its pools are not cached.
  if (origin.requires_public_address) return new ConnectionPool(origin);
  auto& pools = EventLoop::get_current().get_local<std::map<Origin, Shared>>();
  if (const auto existing = pools.find(origin); existing != pools.end()) return existing->second;
  // A reload can replace an origin or its `trust`, which leaves the old pool unused.
  std::erase_if(pools, [now = Instant::clock::now()](const auto& entry) {
    return entry.second->use_count() == 1 && now - entry.second->used_at_ > max_unused_time;
  });
  return pools[origin] = new ConnectionPool(origin);
}

ConnectionPool::ConnectionPool(Origin origin)
    : origin_(std::move(origin)), proxy_(EgressProxy::get_global().select_proxy(origin_)) {
  const Origin& first_hop = proxy_ != nullptr ? proxy_->origin : origin_;
  first_hop_name_ = proxy_ != nullptr ? "the proxy in " + proxy_->variable : origin_.authority;
  resolver_ = create_resolver(first_hop);
}

std::unique_ptr<PooledConnection> ConnectionPool::take_idle_connection(Duration max_idle) {
  const auto now = used_at_ = Instant::clock::now();
  while (!idle_.empty() && now - idle_.back()->last_response_at < max_idle) {
    auto connection = std::move(idle_.back());
    idle_.pop_back();
    const auto idle_time = now - connection->last_response_at;
    TcpStream& stream = *connection->stream;
    if (idle_time >= connection->idle_timeout ||
        now - connection->opened_at >= max_connection_age || stream.is_peer_closed() ||
        !stream.get_input().empty()) {
      continue;
    }
    const bool is_assumed_open =
        connection->response_count > 1 && idle_time < recent_response_window;
    if (is_assumed_open || stream.is_reusable()) return connection;
  }
  return nullptr;
}

Task<std::expected<Resolver::Addresses, SendError>> ConnectionPool::resolve_first_hop(
    const Deadline& deadline) {
  const bool must_be_public = origin_.requires_public_address;
  if (proxy_ != nullptr && must_be_public) {
    const auto resolver = create_resolver(origin_);
    auto checked = co_await resolve_addresses(*resolver, origin_.authority, true, deadline);
    if (!checked) co_return checked;
  }
  co_return co_await resolve_addresses(*resolver_, first_hop_name_,
                                       must_be_public && proxy_ == nullptr, deadline);
}

Task<Expected<std::unique_ptr<TcpStream>>> ConnectionPool::connect_first_hop(
    const Resolver::Addresses& addresses, const Deadline& deadline) {
  std::error_code error;
  for (const SocketAddress& address : addresses) {
    // An address that drops packets must leave time for the next one.
    const Duration timeout = deadline.get_remaining() / (&address == &addresses.back() ? 1 : 2);
    auto stream = co_await TcpStream::connect(address, timeout);
    if (stream) {
      if (error) resolver_->prefer_address(address);
      co_return std::move(*stream);
    }
    error = stream.error();
  }
  resolver_->invalidate_cache();
  co_return std::unexpected(
      Error{fmt::format("cannot connect to {}: {}", first_hop_name_, error.message())});
}

// Starts TLS to an https proxy, and sends CONNECT unless requests go in absolute form.
Task<Expected<void>> ConnectionPool::open_proxy_tunnel(PooledConnection& connection,
                                                       const Deadline& deadline) {
  if (const auto& trust = proxy_->origin.trust) {
    const auto handshake = co_await connection.stream->start_tls(
        TlsSession::create_client(*trust, proxy_->origin.host, nullptr), deadline.get_remaining());
    if (!handshake) {
      co_return std::unexpected(Error{fmt::format("no verified TLS connection to {}: {}",
                                                  first_hop_name_, handshake.error().message)});
    }
  }
  if (get_request_proxy() != nullptr) co_return {};

  const std::string target = format_host_port(origin_.host, origin_.port);
  connection.writer.write_request_line("CONNECT", target);
  connection.writer.write_header("Host", target);
  for (const auto& [name, value] : proxy_->headers) connection.writer.write_header(name, value);
  connection.writer.end_unframed();
  co_await connection.writer.flush(deadline.get_remaining());
  connection.reader.start_message(/*is_head_response=*/true);
  if (!co_await connection.reader.read_head(deadline.get_remaining())) {
    co_return std::unexpected(
        Error{fmt::format("{} sent no valid response to CONNECT {}", first_hop_name_, target)});
  }
  const int status = connection.reader.get_head().status;
  if (status / 100 == 2) co_return {};
  co_return std::unexpected(Error{describe_proxy_refusal(*proxy_, origin_, status)});
}

Task<std::expected<std::unique_ptr<PooledConnection>, SendError>> ConnectionPool::open_connection(
    Duration timeout) {
  const Deadline deadline(timeout);
  auto permit = std::make_unique<ConnectionPermit>();
  if (permit->is_over_limit()) {
    co_return make_connect_error(
        deadline, fmt::format("cannot connect to {}: the gateway is at its limit of open files",
                              origin_.authority));
  }
  const auto addresses = co_await resolve_first_hop(deadline);
  if (!addresses) co_return std::unexpected(addresses.error());
  auto stream = co_await connect_first_hop(*addresses, deadline);
  if (!stream) co_return make_connect_error(deadline, stream.error().message);
  auto connection = std::make_unique<PooledConnection>(std::move(permit), std::move(*stream));
  if (proxy_ != nullptr) {
    const auto tunnel = co_await open_proxy_tunnel(*connection, deadline);
    if (!tunnel) co_return make_connect_error(deadline, tunnel.error().message);
  }
  if (origin_.trust) {
    const auto handshake = co_await connection->stream->start_tls(
        TlsSession::create_client(*origin_.trust, origin_.host, ticket_), deadline.get_remaining());
    if (!handshake) {
      co_return make_connect_error(
          deadline, fmt::format("no verified TLS connection to {}: {}", origin_.authority,
                                handshake.error().message));
    }
  }
  co_return connection;
}

void ConnectionPool::release_connection(std::unique_ptr<PooledConnection> connection) {
  if (++connection->response_count == 1) {
    connection->idle_timeout = get_keep_alive_timeout(connection->reader.get_head());
    if (origin_.trust) ticket_ = connection->stream->get_tls_session()->get_ticket();
  }
  if (!connection->reader.get_head().keep_alive || idle_.size() == max_idle_connections) return;
  connection->last_response_at = Instant::clock::now();
  idle_.push_back(std::move(connection));
  if (!std::exchange(is_sweep_scheduled_, true)) sweep_timer_.expire_after(sweep_interval);
}

void ConnectionPool::close_stale_connections() {
  const auto now = Instant::clock::now();
  std::erase_if(idle_, [&](const auto& connection) {
    return now - connection->last_response_at >= connection->idle_timeout ||
           !connection->stream->is_reusable();
  });
  for (const auto& connection : idle_) connection->stream->watch_idle();
  is_sweep_scheduled_ = !idle_.empty();
  if (is_sweep_scheduled_) sweep_timer_.expire_after(sweep_interval);
}

}  // namespace holdpoint::http
