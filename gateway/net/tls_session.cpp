#include "gateway/net/tls_session.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "policy/base/check.hpp"

namespace holdpoint {
namespace {

TlsSession& get_session(BIO* bio) { return *static_cast<TlsSession*>(BIO_get_data(bio)); }

// A BIO that reads and writes the session's buffers directly, without a BIO pair.
const BIO_METHOD* get_bio_method() {
  static const BIO_METHOD* const buffers = [] {
    BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "session");
    BIO_meth_set_read_ex(method, [](BIO* bio, char* into, std::size_t space, std::size_t* count) {
      auto& incoming = get_session(bio).incoming;
      BIO_clear_retry_flags(bio);
      if (incoming.empty()) BIO_set_retry_read(bio);
      *count = incoming.get_view().copy(into, space);
      incoming.consume(*count);
      return *count > 0 ? 1 : 0;
    });
    BIO_meth_set_write_ex(
        method, [](BIO* bio, const char* bytes, std::size_t size, std::size_t* count) {
          get_session(bio).outgoing.append(std::string_view(bytes, *count = size));
          return 1;
        });
    BIO_meth_set_ctrl(
        method, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return method;
  }();
  return buffers;
}

}  // namespace

TlsSession::TlsSession(const TlsContext& context) : ssl_(SSL_new(context.get_native_handle())) {
  BIO* const bio = BIO_new(get_bio_method());
  HOLDPOINT_CHECK(ssl_ != nullptr && bio != nullptr);
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl_, bio, bio);
}

TlsSession::~TlsSession() { SSL_free(ssl_); }

std::unique_ptr<TlsSession> TlsSession::create_client(const TlsContext& trust,
                                                      const std::string& host,
                                                      const Ticket& ticket) {
  auto session = std::make_unique<TlsSession>(trust);
  SSL* const ssl = session->ssl_;
  SSL_set_connect_state(ssl);
  // An address is checked against the certificate's addresses, and is not sent as a name.
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host.c_str()) != 1) {
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    HOLDPOINT_CHECK(!host.empty() && SSL_set1_host(ssl, host.c_str()) == 1);
    SSL_set_tlsext_host_name(ssl, host.c_str());
  }
  if (ticket) SSL_set_session(ssl, Ticket(SSL_SESSION_dup(ticket.get()), SSL_SESSION_free).get());
  return session;
}

std::unique_ptr<TlsSession> TlsSession::create_server(const TlsContext& context) {
  auto session = std::make_unique<TlsSession>(context);
  SSL_set_accept_state(session->ssl_);
  return session;
}

TlsSession::Step TlsSession::classify_result(int result) {
  switch (SSL_get_error(ssl_, result)) {
    case SSL_ERROR_NONE:
      return Step::done;
    case SSL_ERROR_WANT_READ:
      return Step::needs_input;
    case SSL_ERROR_ZERO_RETURN:
      return Step::closed;
    default:
      const long verify_result = SSL_get_verify_result(ssl_);
      error_ = verify_result == X509_V_OK ? take_tls_error()
                                          : X509_verify_cert_error_string(verify_result);
      return Step::failed;
  }
}

TlsSession::Step TlsSession::run_handshake() {
  ERR_clear_error();
  return classify_result(SSL_do_handshake(ssl_));
}

TlsSession::Step TlsSession::decrypt_incoming(ByteQueue& plaintext) {
  bool grew = false;
  while (final_step_ == Step::needs_input && (!incoming.empty() || SSL_pending(ssl_) > 0)) {
    if (ERR_peek_error() != 0) ERR_clear_error();  // SSL_get_error() would report a stale error
    const auto space = plaintext.prepare();
    std::size_t count = 0;
    const int result = SSL_read_ex(ssl_, space.data(), space.size(), &count);
    if (result != 1) {
      final_step_ = classify_result(result);
      break;
    }
    plaintext.commit(count);
    grew = true;
  }
  return grew ? Step::done : final_step_;
}

bool TlsSession::encrypt_outgoing(std::string_view plaintext) {
  std::size_t count = 0;
  return plaintext.empty() || SSL_write_ex(ssl_, plaintext.data(), plaintext.size(), &count) == 1;
}

void TlsSession::send_close_notify() {
  if (error_.empty() && SSL_is_init_finished(ssl_)) SSL_shutdown(ssl_);
}

std::string_view TlsSession::get_server_name() const {
  const char* const name = SSL_get_servername(ssl_, TLSEXT_NAMETYPE_host_name);
  return name != nullptr ? name : "";
}

TlsSession::Ticket TlsSession::get_ticket() const {
  // A copy, since OpenSSL invalidates a connection's session when the connection fails.
  const SSL_SESSION* const session = SSL_get_session(ssl_);
  if (session == nullptr || SSL_SESSION_is_resumable(session) != 1) return nullptr;
  return {SSL_SESSION_dup(session), SSL_SESSION_free};
}

}  // namespace holdpoint
