#pragma once

#include <boost/intrusive/list_hook.hpp>
#include <coroutine>
#include <cstdint>
#include <expected>
#include <functional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "policy/base/error.hpp"

namespace holdpoint {

class SocketPoller;

// Awaiting this moves a task behind the others that are ready in the poller's current batch. A
// batch then runs in stages (receive, process, send), which keeps each stage's code in the CPU's
// caches. It does not suspend outside a batch of several sockets. Destroying the task cancels the
// wait.
class BatchYield : public boost::intrusive::list_base_hook<
                       boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  explicit BatchYield(SocketPoller& poller) : poller_(poller) {}
  BatchYield(const BatchYield&) = delete;

  [[nodiscard]] bool await_ready() const;
  void await_suspend(std::coroutine_handle<> task);
  void await_resume() const {}

 private:
  friend class SocketPoller;
  SocketPoller& poller_;
  std::coroutine_handle<> task_;
};

// The bytes of a sockaddr.
using SocketAddress = std::string;

struct ResolveError {
  std::string message;
  bool is_temporary = false;  // false if DNS says that the host has no address
};

// Calls getaddrinfo(), which blocks.
[[nodiscard]] std::expected<std::vector<SocketAddress>, ResolveError> resolve_host(
    const std::string& host, std::uint16_t port);

// Owns a non-blocking TCP socket.
class Socket {
 public:
  // Starts connecting. When the socket becomes writable, get_error() has the result.
  [[nodiscard]] static std::expected<Socket, std::error_code> connect(const SocketAddress& address);
  [[nodiscard]] static std::expected<Socket, std::error_code> listen(const SocketAddress& address);

  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&&) = delete;
  ~Socket() { close(); }

  [[nodiscard]] int get_descriptor() const { return descriptor_; }  // -1 after close()
  [[nodiscard]] std::uint16_t get_port() const;
  [[nodiscard]] std::error_code get_error() const;
  void set_reset_on_close(bool enabled) const;
  void close();

 private:
  int descriptor_;
};

// Calls its callbacks on the current loop for as long as the socket is ready in a watched
// direction. A callback may destroy the watcher. Call stop() before closing the socket.
class SocketWatcher {
 public:
  SocketWatcher(const Socket& socket, std::function<void()> on_readable,
                std::function<void()> on_writable = {});
  ~SocketWatcher() { stop(); }
  SocketWatcher(const SocketWatcher&) = delete;
  SocketWatcher& operator=(const SocketWatcher&) = delete;

  // Each costs one system call, unless it changes nothing.
  void watch_reads(bool enabled);
  void watch_writes(bool enabled);
  void stop() { set_events(0); }
  BatchYield yield_to_batch() { return BatchYield(poller_); }

 private:
  friend class SocketPoller;
  void set_events(std::uint32_t events);

  SocketPoller& poller_;
  const Socket& socket_;
  std::function<void()> on_readable_, on_writable_;
  std::uint32_t events_ = 0;
};

}  // namespace holdpoint
