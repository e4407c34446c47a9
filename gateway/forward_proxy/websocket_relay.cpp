// Beast 1.81 uses std::aligned_storage, which C++23 deprecates.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include <boost/asio/io_context.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/websocket/stream.hpp>
#pragma GCC diagnostic pop

#include "gateway/forward_proxy/relay.hpp"
#include "gateway/net/event_loop.hpp"

namespace holdpoint::forward_proxy {
namespace {

namespace asio = boost::asio;
namespace websocket = boost::beast::websocket;
using ErrorCode = boost::system::error_code;

// A longer message is forwarded in fragments of this size.
constexpr std::size_t max_fragment_bytes = std::size_t{16} << 10U;
constexpr std::chrono::seconds close_handshake_timeout(5);

// Adapts a ByteStream to Beast's AsyncStream. The synchronous methods use only memory, and exist
// for open_websockets().
class BeastTransport {
 public:
  using executor_type = asio::io_context::executor_type;
  using Handler = std::move_only_function<void(ErrorCode, std::size_t)>;

  // Control frames count as traffic, so `byte_count` is updated here and not per message.
  BeastTransport(ByteStream& stream, std::uint64_t& byte_count)
      : stream_(stream), byte_count_(byte_count) {}

  static executor_type get_executor() {
    return EventLoop::get_current().get_io_context().get_executor();
  }

  void async_read_some(const auto& buffers, auto&& handler) {
    const asio::mutable_buffer buffer = boost::beast::buffers_front(buffers);
    read_task_.emplace(read_into(buffer, std::forward<decltype(handler)>(handler))).start();
  }
  void async_write_some(const auto& buffers, auto&& handler) {
    std::string bytes = boost::beast::buffers_to_string(buffers);
    write_task_.emplace(write_from(std::move(bytes), std::forward<decltype(handler)>(handler)))
        .start();
  }
  friend void async_teardown(boost::beast::role_type /*role*/, BeastTransport& transport,
                             auto&& handler) {
    transport.stream_.shutdown_write();
    EventLoop::get_current().post([on_complete = std::forward<decltype(handler)>(
                                       handler)]() mutable { on_complete(ErrorCode()); });
  }
  friend void beast_close_socket(BeastTransport& transport) { transport.stream_.close(); }

  std::size_t read_some(const auto& buffers, ErrorCode& error) {
    error = {};
    if (handshake_input_.empty()) handshake_input_ = get_handshake_response();
    const std::size_t count = asio::buffer_copy(buffers, asio::buffer(handshake_input_));
    handshake_input_.erase(0, count);
    return count;
  }
  std::size_t write_some(const auto& buffers, ErrorCode& error) {
    error = {};
    handshake_output += boost::beast::buffers_to_string(buffers);
    return asio::buffer_size(buffers);
  }
  // Required by Beast's SyncStream check, but never called.
  std::size_t read_some(const auto& buffers);
  std::size_t write_some(const auto& buffers);

  std::function<std::string()> get_handshake_response;
  std::string handshake_output;

 private:
  static void post_completion(Handler handler, IoStatus status, std::size_t count) {
    const ErrorCode error = status == IoStatus::ok ? ErrorCode() : ErrorCode(asio::error::eof);
    EventLoop::get_current().post(
        [handler = std::move(handler), error, count]() mutable { handler(error, count); });
  }

  Task<> read_into(asio::mutable_buffer buffer, Handler handler) {
    IoStatus status = stream_.get_input().empty() ? IoStatus::timed_out : IoStatus::ok;
    while (status == IoStatus::timed_out) status = co_await stream_.read_more(relay_idle_timeout);
    const std::size_t count =
        stream_.get_input().copy(static_cast<char*>(buffer.data()), buffer.size());
    stream_.consume(count);
    byte_count_ += count;
    post_completion(std::move(handler), status, count);
  }

  Task<> write_from(std::string bytes, Handler handler) {
    const IoStatus status = co_await stream_.write_bytes(bytes, relay_idle_timeout);
    post_completion(std::move(handler), status, bytes.size());
  }

  ByteStream& stream_;
  std::uint64_t& byte_count_;
  std::optional<Task<>> read_task_, write_task_;
  std::string handshake_input_;
};

using WebSocket = websocket::stream<BeastTransport, /*deflateSupported=*/false>;

// The real handshake has already passed through the pipeline, but Beast opens a stream only after a
// handshake of its own. So the two streams perform one with each other, in memory.
void open_websockets(WebSocket& to_client, WebSocket& to_server) {
  to_server.next_layer().get_handshake_response = [&] {
    to_client.accept(asio::buffer(to_server.next_layer().handshake_output));
    return to_client.next_layer().handshake_output;
  };
  to_server.handshake("localhost", "/");
  for (WebSocket* socket : {&to_client, &to_server}) {
    socket->set_option(websocket::stream_base::timeout{close_handshake_timeout,
                                                       websocket::stream_base::none(), false});
    socket->read_message_max(0);
    socket->auto_fragment(false);
    socket->write_buffer_bytes(max_fragment_bytes);
  }
}

struct IoResult {
  ErrorCode error;
  std::size_t count = 0;
};

// Awaits the Beast operation that `initiate(handler)` starts.
template <class Initiate>
Task<IoResult> await_operation(Initiate initiate) {
  auto start = [&](auto on_complete) {
    initiate([on_complete](ErrorCode error, std::size_t count = 0) {
      on_complete(IoResult{error, count});
    });
  };
  co_return co_await await_callback<IoResult>(start);
}

// Reads until `buffer` is full or the message ends.
Task<IoResult> read_fragment(WebSocket& source, std::string& buffer) {
  IoResult total;
  do {
    const IoResult result = co_await await_operation([&](auto handler) {
      source.async_read_some(asio::buffer(buffer) + total.count, std::move(handler));
    });
    total = {result.error, total.count + result.count};
  } while (!total.error && !source.is_message_done() && total.count < buffer.size());
  co_return total;
}

Task<> forward_close(const WebSocket& source, WebSocket& destination,
                     const secret_masking::SecretMasker* masker) {
  websocket::close_reason close = source.reason();
  const std::string reason(close.reason.data(), close.reason.size());
  std::string scratch;
  if (masker != nullptr) {
    const std::string_view masked = masker->mask_text(reason, scratch);
    close.reason.assign(masked.data(), masked.size());
  }
  co_await await_operation(
      [&](auto handler) { destination.async_close(close, std::move(handler)); });
}

Task<> copy_messages(const Relay& relay, WebSocket& source, WebSocket& destination,
                     const secret_masking::SecretMasker* masker) {
  std::string buffer(max_fragment_bytes, '\0');
  std::optional<secret_masking::MaskingStream> masking;
  IoResult read;
  for (;;) {
    read = co_await read_fragment(source, buffer);
    if (read.error) break;
    const bool is_final = source.is_message_done();
    std::string_view fragment(buffer.data(), read.count);
    if (masker != nullptr && !masking) masking.emplace(*masker);
    if (masking) fragment = masking->mask_chunk(fragment, is_final);
    destination.binary(source.got_binary());
    const IoResult written = co_await await_operation([&](auto handler) {
      destination.async_write_some(is_final, asio::const_buffer(fragment.data(), fragment.size()),
                                   std::move(handler));
    });
    if (written.error) break;
    if (is_final) masking.reset();
  }
  if (read.error == websocket::error::closed) {
    if (destination.is_open()) co_await forward_close(source, destination, masker);
  } else if (source.is_open() || destination.is_open()) {
    relay.close_streams();
  }
}

}  // namespace

Task<> relay_websocket(Relay& relay, const secret_masking::SecretMasker* sent_masker,
                       const secret_masking::SecretMasker* received_masker) {
  WebSocket to_client(relay.client, relay.sent_bytes),
      to_server(relay.server, relay.received_bytes);
  open_websockets(to_client, to_server);
  co_await relay.run_directions(copy_messages(relay, to_client, to_server, sent_masker),
                                copy_messages(relay, to_server, to_client, received_masker));
}

}  // namespace holdpoint::forward_proxy
