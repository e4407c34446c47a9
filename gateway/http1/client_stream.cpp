#include "gateway/http/client_stream.hpp"

#include <fmt/format.h>

#include "gateway/http1/connection_pool.hpp"
#include "gateway/telemetry/notice.hpp"

namespace holdpoint::http {
namespace {

constexpr int max_interim_responses = 32;

class Http1ClientStream final : public ClientStream {
 public:
  Http1ClientStream(const Origin& origin, ClientTimeouts timeouts)
      : origin_(origin), timeouts_(timeouts) {}

  ~Http1ClientStream() override {
    write_task_.reset();
    if (is_reusable_ && write_status_ == IoStatus::ok && is_body_complete()) {
      pool_->release_connection(std::move(connection_));
    }
  }

  Task<std::expected<void, SendError>> connect(Duration max_idle) override {
    connection_ = pool_->take_idle_connection(max_idle);
    if (connection_) co_return {};
    auto opened = co_await pool_->open_connection(timeouts_.connect);
    if (!opened) co_return std::unexpected(opened.error());
    connection_ = std::move(*opened);
    co_return {};
  }

  bool is_connected() override { return connection_ && connection_->stream->is_reusable(); }

  Task<std::expected<void, SendError>> send_request(const OutboundRequest& request,
                                                    bool may_retry) override {
    for (bool is_retry = false;; is_retry = true) {
      if (!connection_ && !is_retry) connection_ = pool_->take_idle_connection(max_idle_time);
      if (!connection_) {
        auto connected = co_await connect(Duration::zero());
        if (!connected) {
          connected.error().possibly_sent = is_retry;
          co_return connected;
        }
      }
      if (is_reset_) [[unlikely]] {
        co_return std::unexpected(
            SendError{.possibly_sent = is_retry, .message = "the request was aborted"});
      }
      is_awaiting_response_ = false;
      write_task_.emplace(write_request(request)).start();
      is_awaiting_response_ = true;
      const auto read = co_await read_final_head(request);
      const MessageHead& head = connection_->reader.get_head();
      if (const auto* proxy = pool_->get_request_proxy(); proxy != nullptr && head.status == 407) {
        co_return std::unexpected(
            SendError{.message = describe_proxy_refusal(*proxy, origin_, 407)});
      }
      head_ = {head.status, head.reason, head.headers, head.content_length, head.text};
      is_reusable_ = read && head.status != 101;
      if (read) co_return {};
      if (!may_retry || connection_->response_count == 0 ||
          read.error() != ReadError::closed_before_message) {
        co_return std::unexpected(to_send_error(read.error()));
      }
      write_task_.reset();
      write_status_.reset();
      connection_.reset();
    }
  }

  [[nodiscard]] bool is_request_written() const override { return write_status_.has_value(); }

  std::expected<std::string_view, ReadError> read_available() override {
    return connection_->reader.read_available();
  }

  Task<std::expected<void, ReadError>> wait_readable(Duration timeout) override {
    for (Duration remaining = timeout;;) {
      const auto readable = co_await connection_->reader.wait_readable(remaining);
      remaining = get_remaining_timeout(readable, timeout);
      if (remaining <= Duration::zero()) co_return readable;
    }
  }

  [[nodiscard]] bool is_body_complete() const override { return connection_->reader.is_complete(); }

  [[nodiscard]] SendError to_send_error(ReadError error) const override {
    std::string_view cause = "sent a response that is not valid HTTP/1.1";
    if (error == ReadError::closed_before_message)
      cause = "closed the connection without a response";
    if (error == ReadError::truncated)
      cause = "closed the connection before its response was complete";
    if (error == ReadError::timed_out) cause = "did not answer in time";
    if (error == ReadError::head_too_large) cause = "sent too many or too large response headers";
    return {.possibly_sent = true,
            .timed_out = error == ReadError::timed_out,
            .message = fmt::format("{} {}", origin_.authority, cause)};
  }

  ByteStream& take_tunnel() override { return *connection_->stream; }

  void reset_stream() override {
    is_reset_ = true;
    if (connection_) reset_connection();
  }

 private:
  void reset_connection() {
    connection_->stream->enable_reset_on_close();
    connection_->stream->close();
  }

  void write_head(const OutboundRequest& request) {
    MessageWriter& writer = connection_->writer;
    if (const ProxyServer* const proxy = pool_->get_request_proxy()) {
      writer.write_request_line(request.method,
                                fmt::format("http://{}{}", request.authority, request.target));
      for (const auto& [name, value] : proxy->headers) writer.write_header(name, value);
    } else {
      writer.write_request_line(request.method, request.target);
    }
    writer.write_header("Host", request.authority);
    for (const auto& [name, value] : request.headers) writer.write_header(name, value);
    if (!request.upgrade_protocol.empty()) {
      writer.write_header("Connection", "Upgrade");
      writer.write_header("Upgrade", request.upgrade_protocol);
    }
    const std::string_view method = request.method;
    if (request.streamed_body != nullptr) {
      request.streamed_length ? writer.end_with_length(*request.streamed_length)
                              : writer.end_chunked();
    } else if (!request.body.empty() || method == "POST" || method == "PUT" || method == "PATCH") {
      writer.end_with_length(request.body.size());
    } else {
      writer.end_unframed();
    }
  }

  // Returns IoStatus::closed if `body` fails.
  Task<IoStatus> write_streamed_body(BodyReader& body) {
    MessageWriter& writer = connection_->writer;
    for (IoStatus status = IoStatus::ok;;) {
      const auto chunk = body.read_available();
      if (!chunk) co_return IoStatus::closed;
      if (body.is_body_complete()) co_return co_await writer.finish_body(*chunk, timeouts_.read);
      if (!chunk->empty()) {
        status = co_await writer.write_body(*chunk, timeouts_.read);
      } else if (status = co_await writer.flush(timeouts_.read); status == IoStatus::ok) {
        if (!co_await body.wait_readable(timeouts_.read)) co_return IoStatus::closed;
      }
      if (status != IoStatus::ok) co_return status;
    }
  }

  // Nothing awaits this task, so it handles its own exceptions.
  Task<> write_request(const OutboundRequest& request) {
    try {
      write_head(request);
      if (request.streamed_body != nullptr) {
        write_status_ = co_await write_streamed_body(*request.streamed_body);
      } else {
        write_status_ = co_await connection_->writer.finish_body(request.body, timeouts_.read);
      }
    } catch (const std::exception& error) {
      telemetry::log_notice(std::string("internal error: ") + error.what());
      write_status_ = IoStatus::closed;
    }
    if (write_status_ == IoStatus::closed) reset_connection();
    if (is_awaiting_response_) write_ended_at_ = Instant::clock::now();
  }

  // The read timeout counts from the end of the request. Positive if the wait must continue.
  [[nodiscard]] Duration get_remaining_timeout(const std::expected<void, ReadError>& result,
                                               Duration timeout) const {
    if (result || result.error() != ReadError::timed_out) return Duration::zero();
    if (!write_status_) return timeout;
    if (write_status_ != IoStatus::ok) return Duration::zero();
    return timeout - std::chrono::floor<Duration>(Instant::clock::now() - write_ended_at_);
  }

  Task<std::expected<void, ReadError>> read_final_head(const OutboundRequest& request) {
    MessageReader& reader = connection_->reader;
    const bool is_head_request = request.method == "HEAD";
    reader.start_message(is_head_request);
    Duration remaining = timeouts_.read;
    for (int interim_count = 0; interim_count < max_interim_responses;) {
      const auto read = co_await reader.read_head(remaining);
      remaining = get_remaining_timeout(read, timeouts_.read);
      if (remaining > Duration::zero()) continue;
      remaining = timeouts_.read;
      const int status = reader.get_head().status;
      if (!read || status >= 200 || (status == 101 && !request.upgrade_protocol.empty())) {
        co_return read;
      }
      if (status < 100 || status == 101) break;
      reader.start_message(is_head_request);
      ++interim_count;
    }
    co_return std::unexpected(ReadError::malformed);
  }

  const Origin& origin_;
  ClientTimeouts timeouts_;
  ConnectionPool::Shared pool_ = ConnectionPool::get_for_origin(origin_);
  std::unique_ptr<PooledConnection> connection_;
  std::optional<Task<>> write_task_;
  std::optional<IoStatus> write_status_;
  Instant write_ended_at_;  // set only if the write had to wait
  bool is_awaiting_response_ = false;
  bool is_reusable_ = false;
  bool is_reset_ = false;  // so that nothing is written to a connection that opens later
};

}  // namespace

std::unique_ptr<ClientStream> open_client_stream(const Origin& origin, ClientTimeouts timeouts) {
  return std::make_unique<Http1ClientStream>(origin, timeouts);
}

}  // namespace holdpoint::http
