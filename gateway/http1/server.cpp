#include "gateway/http1/server.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

#include <atomic>
#include <list>

#include "gateway/http1/server_connection.hpp"
#include "gateway/telemetry/notice.hpp"

namespace holdpoint::http {
namespace {

// Connections accepted over the limit in order to send 503. Further ones wait in the backlog.
constexpr std::size_t max_refused_connections = 32;
constexpr Duration accept_retry_delay(20);

}  // namespace

struct Server::State : std::enable_shared_from_this<State> {
  struct LoopConnections {
    EventLoop* loop;
    std::list<ServerConnection*> open;  // accessed only on that loop
  };

  // Lists and counts a connection for its lifetime.
  struct ConnectionRegistration {
    ConnectionRegistration(State& server, LoopConnections& loop_list, ServerConnection& connection)
        : state(server),
          connections(loop_list),
          position(loop_list.open.insert(loop_list.open.end(), &connection)) {}
    ConnectionRegistration(const ConnectionRegistration&) = delete;
    ~ConnectionRegistration() {
      connections.open.erase(position);
      --*state.options.connection_count;
    }
    State& state;
    LoopConnections& connections;
    std::list<ServerConnection*>::iterator position;
  };

  static Task<> serve_connection(std::shared_ptr<State> state, LoopConnections& connections,
                                 int socket, bool is_over_limit) {
    ServerConnection connection(socket, state->options);
    const ConnectionRegistration registration(*state, connections, connection);
    if (state->is_draining) connection.start_drain();
    co_await connection.serve_requests(is_over_limit);
  }

  void dispatch_connection(int socket) {
    const bool is_over_limit = ++*options.connection_count > options.max_connections;
    LoopConnections& connections = loop_connections[accepted_count++ % loop_connections.size()];
    connections.loop->post([self = shared_from_this(), &connections, socket, is_over_limit] {
      spawn(serve_connection(self, connections, socket, is_over_limit));
    });
  }

  static Task<> accept_connections(std::shared_ptr<State> state) {
    const Socket listener = std::move(*state->listener);
    SocketWatcher watcher(listener, [&state] { state->acceptor_event.notify(); });
    bool has_logged_error = false;
    while (!state->is_draining) {
      if (*state->options.connection_count >=
          state->options.max_connections + max_refused_connections) {
        watcher.stop();
        co_await sleep_for(accept_retry_delay);
        continue;
      }
      const int socket =
          ::accept4(listener.get_descriptor(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
      const int error_number = errno;
      if (socket >= 0) {
        has_logged_error = false;
        state->dispatch_connection(socket);
      } else if (error_number == EAGAIN) {
        watcher.watch_reads(true);
        co_await state->acceptor_event.wait();
      } else if (error_number != ECONNABORTED) {
        if (!std::exchange(has_logged_error, true)) {
          telemetry::log_notice("cannot accept a connection: " +
                                std::generic_category().message(error_number));
        }
        watcher.stop();
        co_await sleep_for(accept_retry_delay);
      }
    }
  }

  ServerOptions options;
  std::vector<LoopConnections> loop_connections;
  std::optional<Socket> listener;  // until accepting starts
  AsyncEvent acceptor_event;
  std::uint16_t port = 0;
  std::size_t accepted_count = 0;
  std::atomic<bool> is_draining = false;
};

Expected<std::unique_ptr<Server>> Server::listen(const std::string& host, std::uint16_t port,
                                                 std::vector<EventLoop*> loops,
                                                 ServerOptions options) {
  auto state = std::make_shared<State>();
  state->options = std::move(options);
  for (EventLoop* loop : loops) state->loop_connections.push_back({loop});
  const auto make_error = [&](const std::string& reason) {
    return Error{fmt::format("cannot listen on {}:{}: {}", host, port, reason)};
  };
  const auto addresses = resolve_host(host, port);
  if (!addresses) return std::unexpected(make_error(addresses.error().message));
  auto listener = Socket::listen(addresses->front());
  if (!listener) return std::unexpected(make_error(listener.error().message()));
  state->port = state->listener.emplace(std::move(*listener)).get_port();
  loops.front()->post([state] { spawn(State::accept_connections(state)); });
  return std::make_unique<Server>(state);
}

Server::Server(std::shared_ptr<State> state) : state_(std::move(state)) {}
Server::~Server() = default;

std::uint16_t Server::get_port() const { return state_->port; }

void Server::start_drain() {
  state_->is_draining = true;
  state_->loop_connections.front().loop->post([state = state_] { state->acceptor_event.notify(); });
  for (auto& connections : state_->loop_connections) {
    connections.loop->post([state = state_, &connections] {
      for (ServerConnection* connection : connections.open) connection->start_drain();
    });
  }
}

}  // namespace holdpoint::http
