#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gateway/http/server_stream.hpp"
#include "gateway/net/event_loop.hpp"
#include "gateway/net/tls_context.hpp"

namespace holdpoint::http {

// The handlers and limits of a listener. The functions are called on every loop.
struct ServerOptions {
  std::function<Task<>(ServerStream&)> handle_request;
  // Renders an error that the server itself detects. The default is the message as plain text.
  std::function<Response(const HttpError&)> render_error;
  // Returns the current certificate's context. If unset, the listener serves plain HTTP.
  std::function<TlsContext::Shared()> get_tls_context;

  using Count = std::atomic<std::size_t>;
  // Listeners that share a count share one limit.
  std::shared_ptr<Count> connection_count = std::make_shared<Count>();
  std::size_t max_connections = 1000;
  Duration head_timeout = std::chrono::seconds(10);
  Duration idle_timeout = std::chrono::seconds(75);  // also each wait within a body
  std::shared_ptr<ResourcePool> resources = std::make_shared<ResourcePool>(
      PerResource<std::size_t>{max_connections, max_connections, std::size_t{64} << 20U});
};

// An HTTP/1 listener that assigns its connections to the loops in round-robin order.
class Server {
 public:
  // Port 0 takes any free port. Accepting starts when the first loop runs.
  [[nodiscard]] static Expected<std::unique_ptr<Server>> listen(const std::string& host,
                                                                std::uint16_t port,
                                                                std::vector<EventLoop*> loops,
                                                                ServerOptions options);
  struct State;
  explicit Server(std::shared_ptr<State> state);
  ~Server();

  [[nodiscard]] std::uint16_t get_port() const;

  // Stops accepting, closes idle connections, and cancels waiting handlers. Thread-safe.
  void start_drain();

 private:
  std::shared_ptr<State> state_;
};

}  // namespace holdpoint::http
