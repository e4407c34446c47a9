#include "gateway/http1/server_connection.hpp"

#include "gateway/http/http_date.hpp"
#include "gateway/net/deadline.hpp"
#include "gateway/telemetry/notice.hpp"
#include "policy/base/check.hpp"

namespace holdpoint::http {
namespace {

// Many clients send their whole body before reading. Closing with unread input would send a TCP
// reset, which can discard the response.
constexpr std::chrono::seconds max_linger_time(10);
constexpr std::chrono::seconds linger_idle_timeout(2);

constexpr char tls_handshake_record_type = 0x16;

// RFC 9112, section 3.2. Some clients omit Host from a CONNECT, whose target is the authority.
bool has_valid_host(const MessageHead& head) {
  std::size_t count = 0;
  for (const auto& [name, value] : head.headers) {
    if (!ascii::iequals(name, "Host")) continue;
    const auto is_delimiter = [](char c) {
      return c <= ' ' || c == '/' || c == '\\' || c == '?' || c == '#' || c == '@' || c == ',';
    };
    if (++count > 1 || std::ranges::any_of(value, is_delimiter)) return false;
  }
  return count == 1 || !head.is_http11 || head.method == "CONNECT";
}

}  // namespace

ServerConnection::ServerConnection(int socket, const ServerOptions& options)
    : ServerStream(*options.resources, options.idle_timeout),
      options_(options),
      stream_(Socket(socket)) {}

void ServerConnection::start_drain() {
  is_draining_ = true;
  if (on_cancel_) on_cancel_();
  if (is_idle_ && stream_.is_reusable()) stream_.close();
}

Task<> ServerConnection::serve_requests(bool is_over_limit) {
  if (const auto context = options_.get_tls_context ? options_.get_tls_context() : nullptr) {
    if (!co_await stream_.start_tls(TlsSession::create_server(*context), options_.head_timeout)) {
      co_return;
    }
  }
  for (Duration timeout = options_.head_timeout; !is_closing_; timeout = options_.idle_timeout) {
    reset_request();
    if (!co_await wait_for_input(timeout)) co_return;
    if (accepted_tunnel_) {
      if (!co_await enter_tunnel()) co_return;
      continue;
    }
    co_await handle_request(std::exchange(is_over_limit, false));
    if (state_ != ResponseState::finished) co_return;
    if (is_draining_) break;
    if (!is_closing_ && !reader_.is_complete()) {
      is_closing_ = !reader_.read_available() || !reader_.is_complete();
    }
  }
  co_await close_gracefully();
}

void ServerConnection::reset_request() {
  release_request_resources();
  reader_.start_message();
  head_ = {};
  request_id_.reset();
  status_ = 0;
  state_ = ResponseState::not_begun;
  may_send_continue_ = true;
}

Task<bool> ServerConnection::wait_for_input(Duration timeout) {
  for (bool may_skip_line = true;;) {
    // Some clients end a body with a line break that Content-Length does not count.
    if (may_skip_line && stream_.get_input().starts_with("\r\n")) {
      stream_.consume(2);
      may_skip_line = false;
    }
    if (!stream_.get_input().empty()) co_return true;
    stream_.watch_idle();
    is_idle_ = true;
    const IoStatus status = co_await stream_.read_more(timeout);
    is_idle_ = false;
    if (status != IoStatus::ok) co_return false;
  }
}

// Some clients also use CONNECT for http:// URLs, so the first byte decides whether TLS starts.
Task<bool> ServerConnection::enter_tunnel() {
  tunnel_ = std::move(accepted_tunnel_);
  const auto context = std::move(tunnel_->tls_context);
  tunnel_->is_tls = stream_.get_input().front() == tls_handshake_record_type;
  if (!tunnel_->is_tls) co_return true;
  const auto handshake =
      co_await stream_.start_tls(TlsSession::create_server(*context), options_.head_timeout);
  tunnel_->server_name = stream_.get_tls_session()->get_server_name();
  co_return handshake.has_value();
}

Task<> ServerConnection::handle_request(bool is_over_limit) {
  const auto read = co_await reader_.read_head(options_.head_timeout);
  const MessageHead& head = reader_.get_head();
  head_ = {head.method, head.target, head.headers, head.content_length,
           head.is_chunked || head.content_length.value_or(0) > 0};
  if (head.has_upgrade && head.is_http11)
    head_.upgrade_protocol = get_header("Upgrade").value_or("");
  try {
    co_return co_await create_response_task(read, is_over_limit);
  } catch (const std::exception& error) {
    telemetry::log_notice(std::string("internal error: ") + error.what());
  }
  if (retract_response()) co_await send_internal_error();
}

// Not a coroutine, so that its errors take no space in the frame of a request that waits.
Task<> ServerConnection::create_response_task(std::expected<void, ReadError> read,
                                              bool is_over_limit) {
  if (!read) return send_error(to_http_error(read.error()));
  if (!has_valid_host(reader_.get_head())) {
    return send_error(HttpError::make_malformed(
        "The request must have exactly one Host header, of the form host or host:port."));
  }
  // Connections that were refused since the accept may have made room.
  if (is_over_limit && *options_.connection_count > options_.max_connections) {
    return send_error(HttpError::make_overloaded(
        "The gateway is at limits.connections, its limit on open connections. Try again shortly."));
  }
  return options_.handle_request(*this);
}

Task<> ServerConnection::send_internal_error() {
  return send_error({500, "internal_error", "The gateway failed while it handled this request."});
}

Task<> ServerConnection::send_error(HttpError error) {
  is_closing_ = true;
  Response response{.status = error.status, .body = error.message};
  if (options_.render_error) response = options_.render_error(error);
  co_await send_response(response);
}

Task<> ServerConnection::close_gracefully() {
  stream_.shutdown_write();
  release_request_resources();
  while (is_over_connection_share() && !reader_.read_available().value_or("").empty()) {
  }
  // A caller that is over its share must not occupy further connections by lingering.
  const bool may_have_pipelined = status_ >= 400 && !is_over_connection_share();
  if (reader_.is_complete() && stream_.get_input().empty() && !may_have_pipelined) co_return;
  const Deadline deadline(max_linger_time);
  for (IoStatus status = IoStatus::ok; status == IoStatus::ok && !deadline.has_passed();) {
    stream_.consume(stream_.get_input().size());
    status = co_await stream_.read_more(linger_idle_timeout);
  }
}

Task<std::expected<void, ReadError>> ServerConnection::wait_readable(Duration timeout) {
  if (std::exchange(may_send_continue_, false) && state_ == ResponseState::not_begun &&
      reader_.get_head().is_http11 &&
      ascii::iequals(get_header("Expect").value_or(""), "100-continue")) {
    writer_.write_status_line(100, {});
    writer_.end_unframed();
    const IoStatus status = co_await writer_.flush(timeout);
    if (status != IoStatus::ok) co_return std::unexpected(ReadError::truncated);
  }
  co_return co_await reader_.wait_readable(timeout);
}

void ServerConnection::begin_response(int status, std::string_view reason) {
  HOLDPOINT_CHECK(state_ == ResponseState::not_begun);
  state_ = ResponseState::buffered;
  status_ = status;
  has_date_ = false;
  writer_.write_status_line(status, reason);
  if (request_id_) writer_.write_header("Holdpoint-Request-Id", get_request_id());
}

void ServerConnection::end_head(std::optional<std::uint64_t> content_length) {
  const MessageHead& request = reader_.get_head();
  const bool forbids_body = status_ == 204 || status_ == 304;
  is_head_only_ = forbids_body || request.method == "HEAD";
  const bool is_close_delimited = !content_length && !is_head_only_ && !request.is_http11;
  // Only a TCP reset tells an HTTP/1.0 client that the response is truncated.
  if (is_close_delimited) stream_.enable_reset_on_close();
  // The connection is not kept if that requires waiting for an unused body. After a refused
  // CONNECT, further input may be tunnel data and must not be parsed as a request.
  const bool is_body_received =
      reader_.is_complete() ||
      (!request.is_chunked && stream_.get_input().size() >= request.content_length);
  // No share limits the connections of a caller whose credential is expired or revoked.
  const bool is_unauthenticated = (status_ == 401 || status_ == 407) && !has_caller_account();
  is_closing_ = is_closing_ || is_draining_ || is_close_delimited || !request.keep_alive ||
                !is_body_received || request.method == "CONNECT" || is_over_connection_share() ||
                is_unauthenticated;
  if (!has_date_) add_header("Date", format_current_date());
  if (is_closing_ || !request.is_http11) {
    add_header("Connection", is_closing_ ? "close" : "keep-alive");
  }

  if (content_length && !forbids_body) {
    writer_.end_with_length(*content_length);
  } else if (is_head_only_ || is_close_delimited) {
    writer_.end_unframed();
  } else {
    writer_.end_chunked();
  }
}

bool ServerConnection::retract_response() {
  if (state_ > ResponseState::buffered) return false;
  stream_.get_output().clear();
  state_ = ResponseState::not_begun;
  return true;
}

Task<bool> ServerConnection::write_body(std::string_view chunk) {
  if (is_head_only_) chunk = {};
  const std::size_t size_if_buffered = stream_.get_output().size() + chunk.size();
  const IoStatus status = co_await writer_.write_body(chunk, get_idle_timeout());
  if (status != IoStatus::ok || stream_.get_output().size() < size_if_buffered) {
    state_ = ResponseState::sending;
  }
  co_return status == IoStatus::ok;
}

Task<bool> ServerConnection::flush_body(std::string_view chunk) {
  state_ = ResponseState::sending;
  if (!co_await write_body(chunk)) co_return false;
  co_return co_await writer_.flush(get_idle_timeout()) == IoStatus::ok;
}

Task<bool> ServerConnection::finish_body(std::string_view chunk) {
  state_ = ResponseState::sending;
  if (is_head_only_) chunk = {};
  const IoStatus status = co_await writer_.finish_body(chunk, get_idle_timeout());
  if (status == IoStatus::ok) state_ = ResponseState::finished;
  co_return status == IoStatus::ok;
}

Task<ByteStream*> ServerConnection::accept_tunnel() {
  state_ = ResponseState::sending;
  if (status_ == 101) {
    add_header("Connection", "Upgrade");
    add_header("Upgrade", head_.upgrade_protocol);
  }
  writer_.end_unframed();
  const IoStatus status = co_await writer_.flush(get_idle_timeout());
  co_return status == IoStatus::ok ? &stream_ : nullptr;
}

Task<bool> ServerConnection::intercept_tunnel(std::unique_ptr<InterceptedTunnel> tunnel) {
  if (co_await accept_tunnel() == nullptr) co_return false;
  accepted_tunnel_ = std::move(tunnel);
  state_ = ResponseState::finished;
  co_return true;
}

void ServerConnection::set_cancellation_handler(std::function<void()> on_cancel) {
  on_cancel_ = std::move(on_cancel);
  if (!on_cancel_) return stream_.set_close_handler(nullptr);
  stream_.set_close_handler([this] { on_cancel_(); });
  if (reader_.is_complete()) stream_.watch_idle(/*is_long_wait=*/true);
  if (is_draining_ || is_client_disconnected()) on_cancel_();
}

}  // namespace holdpoint::http
