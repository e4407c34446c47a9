#pragma once

#include <cstdint>
#include <expected>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "gateway/net/async_event.hpp"
#include "gateway/net/byte_queue.hpp"
#include "gateway/net/byte_stream.hpp"
#include "gateway/net/event_loop.hpp"
#include "gateway/net/socket.hpp"
#include "gateway/net/tls_session.hpp"

namespace holdpoint {

// A TCP connection with its buffers, optionally under TLS. A write is attempted before it is
// awaited, and the socket is read only after the poller reports it readable.
class TcpStream final : public ByteStream {
 public:
  // Takes ownership of a connected socket.
  explicit TcpStream(Socket socket) : socket_(std::move(socket)) {}
  static Task<std::expected<std::unique_ptr<TcpStream>, std::error_code>> connect(
      SocketAddress address, Duration timeout);

  // Runs the handshake; unconsumed input is its first bytes. A second call starts TLS inside TLS,
  // for a tunnel through an HTTPS proxy.
  Task<Expected<void>> start_tls(std::unique_ptr<TlsSession> session, Duration timeout);
  // The innermost session, or null.
  [[nodiscard]] const TlsSession* get_tls_session() const { return tls_.get(); }

  [[nodiscard]] std::string_view get_input() const override { return input_.get_view(); }
  void consume(std::size_t count) override { input_.consume(count); }
  Task<IoStatus> read_more(Duration timeout) override {
    return tls_ ? read_plaintext(timeout) : receive_bytes(timeout);
  }

  // Bytes appended here are sent by the next write_bytes().
  ByteQueue& get_output() { return output_; }
  Task<IoStatus> write_bytes(std::string_view bytes, Duration timeout) override;

  // For use between messages: frees large buffers, and keeps reading to detect a disconnect. With
  // `is_long_wait` the small read buffer is freed too.
  void watch_idle(bool is_long_wait = false);
  [[nodiscard]] bool is_peer_closed() const { return read_status_ != IoStatus::ok; }
  // `on_close` is called on the loop if the peer disconnects while no task is reading.
  void set_close_handler(std::function<void()> on_close) { on_close_ = std::move(on_close); }
  // True if the connection is open and has no unread input.
  [[nodiscard]] bool is_reusable();

  // Until shutdown_write(), closing the connection or exiting the process sends a TCP reset.
  void enable_reset_on_close();
  void shutdown_write() override;
  void close() override;

 private:
  // The wait of one direction. `is_pending` stays set after a timeout.
  struct Direction {
    AsyncEvent ready;
    Timer timer{[this] { ready.notify(); }};
    bool is_pending = false;
  };

  ByteQueue& get_wire_input();
  ByteQueue* encrypt_output(std::string_view& bytes);
  void decrypt_outer_layer();
  std::optional<IoStatus> decrypt_input();
  void start_read();
  bool try_receive();
  bool try_send(std::string_view& first, std::string_view& second) const;
  void handle_readable();
  void handle_writable();
  AsyncEvent::Awaiter wait_writable(Duration timeout);
  Task<IoStatus> receive_bytes(Duration timeout);
  Task<IoStatus> read_plaintext(Duration timeout);

  Socket socket_;
  SocketWatcher watcher_{socket_, [this] { handle_readable(); }, [this] { handle_writable(); }};
  std::unique_ptr<TlsSession> tls_, outer_tls_;
  ByteQueue input_, output_;
  std::span<char> read_buffer_;  // the target of the next recv(); empty while idle
  Direction reading_, writing_;
  std::function<void()> on_close_;
  IoStatus read_status_ = IoStatus::ok;  // how the peer's side ended, once it has
  bool resets_on_close_ = false;
  bool has_new_input_ = false;  // bytes were received that read_more() has not reported
};

}  // namespace holdpoint
