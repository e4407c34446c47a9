#pragma once

#include <array>
#include <cstdint>
#include <expected>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "gateway/http/body_reader.hpp"
#include "gateway/http/message_head.hpp"
#include "gateway/http/resource_shares.hpp"
#include "gateway/net/byte_stream.hpp"
#include "gateway/net/tls_context.hpp"
#include "policy/base/http_error.hpp"

namespace holdpoint::http {

// The response to a request that could not be read.
HttpError to_http_error(ReadError error);

// A CONNECT tunnel whose content the gateway serves as further requests.
struct InterceptedTunnel {
  std::string host;
  std::uint16_t port = 0;
  std::string host_port;
  Headers connect_headers;
  TlsContext::Shared tls_context;  // used if the client starts TLS
  // Set by the server before the first request.
  bool is_tls = false;
  std::string server_name;  // SNI
};

// One incoming request and its response; the BodyReader methods read the request's body. If a
// handler returns with an unfinished response, the stream is aborted, so a truncated response never
// looks complete. An unread body is discarded.
class ServerStream : public BodyReader {
 public:
  // `idle_timeout` limits each wait for the client to send or to accept bytes.
  ServerStream(ResourcePool& resources, Duration idle_timeout)
      : resources_(resources), idle_timeout_(idle_timeout) {}

  [[nodiscard]] const RequestHead& get_head() const { return head_; }
  [[nodiscard]] std::string_view get_method() const { return head_.method; }
  [[nodiscard]] std::string_view get_target() const { return head_.target; }
  [[nodiscard]] std::string_view get_path() const {
    return ascii::split_once(head_.target, '?').first;
  }
  [[nodiscard]] std::string_view get_query() const {
    return ascii::split_once(head_.target, '?').second;
  }
  [[nodiscard]] HeaderViews get_headers() const { return head_.headers; }
  [[nodiscard]] std::optional<std::string_view> get_header(std::string_view name) const {
    return find_header(head_.headers, name);
  }
  [[nodiscard]] bool has_body() const { return head_.has_body; }
  [[nodiscard]] Duration get_idle_timeout() const { return idle_timeout_; }
  [[nodiscard]] virtual bool is_tls() const = 0;
  // The tunnel that carried this request, or null.
  [[nodiscard]] const InterceptedTunnel* get_tunnel() const { return tunnel_.get(); }

  // Buffers the whole body. The result is valid until the request ends or drop_body() is called.
  Task<std::expected<std::string_view, HttpError>> read_body(std::size_t max_size) {
    return buffer_body(SIZE_MAX, max_size);
  }
  // Buffers at least `min_size` bytes, or the whole body if it is shorter. A later call of either
  // method extends the buffer, and read_available() continues after it.
  Task<std::expected<std::string_view, HttpError>> read_body_prefix(std::size_t min_size) {
    return buffer_body(min_size, SIZE_MAX);
  }
  [[nodiscard]] std::string_view get_buffered_body() const { return body_; }
  [[nodiscard]] std::size_t get_buffered_capacity() const { return body_.capacity(); }
  void drop_body();

  // Charges the connection, and what its requests use, to the authenticated caller. If the caller
  // is at its share of connections, returns false, and the connection closes after the response.
  [[nodiscard]] bool try_assign_caller(std::string_view tenant, std::string_view name);
  // Raises this request's reservation to `size`, until the request ends or drop_body() is called.
  // A small size always succeeds, so ordinary calls are served while large ones exhaust the pool.
  [[nodiscard]] bool try_reserve_memory(std::size_t size) {
    return size <= max_unreserved_bytes || memory_.grow_to(size);
  }
  void shrink_reserved_memory(std::size_t size) { memory_.shrink_to(size); }
  [[nodiscard]] std::size_t get_max_reservable_memory() const {
    return std::max(max_unreserved_bytes, memory_.get_max_amount());
  }
  // Reserves one connection to an upstream until the request ends.
  [[nodiscard]] bool try_reserve_upstream_connection() { return upstream_connection_.grow_to(1); }
  // Runs `work` within the caller's share of the workers. try_assign_caller() must have succeeded.
  Task<> run_on_worker(const std::function<void()>& work) { return account_->run_on_worker(work); }

  // Every response that is begun after this call has `id` in Holdpoint-Request-Id.
  void set_request_id(const std::array<char, 16>& id) { request_id_ = id; }
  // Returns an empty string if the request has no id.
  [[nodiscard]] std::string_view get_request_id() const {
    return request_id_ ? std::string_view(*request_id_) : std::string_view();
  }

  // Sends a whole response. Like the other writing tasks, it returns false if the client is gone.
  Task<bool> send_response(const Response& response);

  // A streamed response: begin_response(), add_header()..., end_head(), any number of write_body()
  // or flush_body(), then finish_body().
  virtual void begin_response(int status, std::string_view reason = {}) = 0;
  virtual void add_header(std::string_view name, std::string_view value) = 0;
  virtual void end_head(std::optional<std::uint64_t> content_length = std::nullopt) = 0;
  virtual Task<bool> write_body(std::string_view chunk) = 0;  // may buffer small chunks
  virtual Task<bool> flush_body(std::string_view chunk = {}) = 0;
  virtual Task<bool> finish_body(std::string_view chunk = {}) = 0;
  // Discards the response so that another can be begun. False if a part was already sent.
  [[nodiscard]] virtual bool retract_response() = 0;
  [[nodiscard]] int get_status() const { return status_; }

  // In place of end_head(), for a 101 or a 200 to CONNECT. Returns the connection's raw bytes,
  // which this stream owns, or null if the client is gone.
  virtual Task<ByteStream*> accept_tunnel() = 0;
  // In place of end_head(), for a 200 to CONNECT. After the handler returns, the server reads
  // requests from the tunnel.
  virtual Task<bool> intercept_tunnel(std::unique_ptr<InterceptedTunnel> tunnel) = 0;

  // While the scope exists, `on_cancel` is called on the loop when the client disconnects or the
  // server drains; immediately if that has happened. It should end a wait, for example by closing a
  // Channel, and must not resume the handler itself. Read the body first.
  class CancellationScope {
   public:
    CancellationScope(ServerStream& stream, std::function<void()> on_cancel) : stream_(stream) {
      stream.set_cancellation_handler(std::move(on_cancel));
    }
    ~CancellationScope() { stream_.set_cancellation_handler(nullptr); }
    CancellationScope(const CancellationScope&) = delete;
    CancellationScope& operator=(const CancellationScope&) = delete;

   private:
    ServerStream& stream_;
  };
  [[nodiscard]] virtual bool is_client_disconnected() const = 0;
  [[nodiscard]] virtual bool is_draining() const = 0;

 protected:
  virtual void set_cancellation_handler(std::function<void()> on_cancel) = 0;

  void release_request_resources() {
    drop_body();
    upstream_connection_.release();
  }
  [[nodiscard]] bool has_caller_account() const { return account_ != nullptr; }
  [[nodiscard]] bool is_over_connection_share() const {
    return account_ && connection_.get_amount() == 0;
  }

  RequestHead head_;
  std::optional<std::array<char, 16>> request_id_;
  std::unique_ptr<InterceptedTunnel> tunnel_;
  int status_ = 0;

 private:
  Task<std::expected<std::string_view, HttpError>> buffer_body(std::size_t min_size,
                                                               std::size_t max_size);

  [[nodiscard]] bool try_grow_body(std::size_t size, std::size_t max_size);

  static constexpr std::size_t max_unreserved_bytes = std::size_t{16} << 10U;

  ResourcePool& resources_;
  std::shared_ptr<CallerAccount> account_;  // outlives the reservations
  Reservation connection_{resources_, Resource::connections};
  Reservation upstream_connection_{resources_, Resource::upstream_connections};
  Reservation memory_{resources_, Resource::buffer_bytes};
  Duration idle_timeout_;
  std::string body_;
};

}  // namespace holdpoint::http
