#pragma once

#include "gateway/http1/message_reader.hpp"
#include "gateway/http1/message_writer.hpp"
#include "gateway/http1/server.hpp"

namespace holdpoint::http {

// One client's HTTP/1 connection. It is the ServerStream of each of its requests in turn.
class ServerConnection final : public ServerStream {
 public:
  ServerConnection(int socket, const ServerOptions& options);

  // With `is_over_limit`, the first request gets 503 if the listener is still over its limit.
  Task<> serve_requests(bool is_over_limit);
  void start_drain();

  std::expected<std::string_view, ReadError> read_available() override {
    return reader_.read_available();
  }
  Task<std::expected<void, ReadError>> wait_readable(Duration timeout) override;
  [[nodiscard]] bool is_body_complete() const override { return reader_.is_complete(); }

  void begin_response(int status, std::string_view reason) override;
  void add_header(std::string_view name, std::string_view value) override {
    has_date_ |= ascii::iequals(name, "Date");
    writer_.write_header(name, value);
  }
  void end_head(std::optional<std::uint64_t> content_length) override;
  Task<bool> write_body(std::string_view chunk) override;
  Task<bool> flush_body(std::string_view chunk) override;
  Task<bool> finish_body(std::string_view chunk) override;
  bool retract_response() override;
  Task<ByteStream*> accept_tunnel() override;
  Task<bool> intercept_tunnel(std::unique_ptr<InterceptedTunnel> tunnel) override;

  [[nodiscard]] bool is_tls() const override { return stream_.get_tls_session() != nullptr; }
  [[nodiscard]] bool is_client_disconnected() const override { return stream_.is_peer_closed(); }
  [[nodiscard]] bool is_draining() const override { return is_draining_; }

 private:
  enum class ResponseState : std::uint8_t { not_begun, buffered, sending, finished };

  void set_cancellation_handler(std::function<void()> on_cancel) override;
  void reset_request();
  Task<bool> wait_for_input(Duration timeout);
  Task<bool> enter_tunnel();
  Task<> handle_request(bool is_over_limit);
  Task<> create_response_task(std::expected<void, ReadError> read, bool is_over_limit);
  Task<> send_internal_error();
  Task<> send_error(HttpError error);
  Task<> close_gracefully();

  const ServerOptions& options_;
  TcpStream stream_;
  MessageReader reader_{stream_, MessageReader::MessageKind::requests};
  MessageWriter writer_{stream_};
  std::unique_ptr<InterceptedTunnel> accepted_tunnel_;  // until enter_tunnel()
  std::function<void()> on_cancel_;
  ResponseState state_ = ResponseState::not_begun;
  bool may_send_continue_ = true;
  bool is_head_only_ = false;  // the response has no body
  bool is_closing_ = false;    // the connection ends after this response
  bool has_date_ = false;
  bool is_draining_ = false;
  bool is_idle_ = false;
};

}  // namespace holdpoint::http
