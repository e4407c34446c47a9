#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "gateway/net/byte_queue.hpp"
#include "gateway/net/tls_context.hpp"

struct ssl_st;
struct ssl_session_st;

namespace holdpoint {

// One connection's TLS state, with no socket: it reads `incoming` and appends to `outgoing`.
class TlsSession {
 public:
  using Ticket = std::shared_ptr<ssl_session_st>;
  enum class Step : std::uint8_t { done, needs_input, closed, failed };

  // Verifies the certificate against `host`. A non-null `ticket` must come from the same host and
  // the same `trust`.
  static std::unique_ptr<TlsSession> create_client(const TlsContext& trust, const std::string& host,
                                                   const Ticket& ticket);
  static std::unique_ptr<TlsSession> create_server(const TlsContext& context);

  explicit TlsSession(const TlsContext& context);
  ~TlsSession();
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;

  Step run_handshake();
  // Appends to `plaintext`, and returns Step::done if it grew.
  Step decrypt_incoming(ByteQueue& plaintext);
  [[nodiscard]] bool encrypt_outgoing(std::string_view plaintext);
  void send_close_notify();

  // Lets a later connection skip the full handshake. May be null.
  [[nodiscard]] Ticket get_ticket() const;
  // The client's SNI value, or empty.
  [[nodiscard]] std::string_view get_server_name() const;
  [[nodiscard]] const std::string& get_error() const { return error_; }

  ByteQueue incoming, outgoing;

 private:
  Step classify_result(int result);

  ssl_st* ssl_;
  Step final_step_ = Step::needs_input;  // reported after the last decrypted bytes
  std::string error_;
};

}  // namespace holdpoint
