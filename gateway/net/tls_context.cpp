#include "gateway/net/tls_context.hpp"

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <system_error>

#include "policy/base/check.hpp"

namespace holdpoint {

std::string take_tls_error() {
  const auto code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  const char* const reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "TLS failure";
}

TlsContext::TlsContext(ssl_ctx_st* owned) : context_(owned, SSL_CTX_free) {
  HOLDPOINT_CHECK(owned != nullptr);
  SSL_CTX_set_min_proto_version(owned, TLS1_2_VERSION);
  SSL_CTX_set_options(owned, SSL_OP_NO_RENEGOTIATION);
  ERR_clear_error();
}

Expected<TlsContext::Shared> TlsContext::create_client(const std::filesystem::path& ca_file) {
  auto trust = std::make_shared<const TlsContext>(SSL_CTX_new(TLS_client_method()));
  SSL_CTX* const context = trust->get_native_handle();
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_default_verify_paths(context);
  if (!ca_file.empty() && SSL_CTX_load_verify_file(context, ca_file.c_str()) != 1) {
    return std::unexpected(Error{
        fmt::format("{}: not usable as PEM certificates: {}", ca_file.string(), take_tls_error())});
  }
  return trust;
}

Expected<TlsContext::Shared> TlsContext::create_server(
    const std::filesystem::path& certificate_file, const std::filesystem::path& key_file) {
  auto server_context = std::make_shared<const TlsContext>(SSL_CTX_new(TLS_server_method()));
  SSL_CTX* const context = server_context->get_native_handle();
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);  // held callers are idle
  // Without this, an encrypted key would make OpenSSL wait for a password on the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context, certificate_file.c_str()) != 1) {
    return std::unexpected(Error{fmt::format("{}: not usable as a PEM certificate: {}",
                                             certificate_file.string(), take_tls_error())});
  }
  if (SSL_CTX_use_PrivateKey_file(context, key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return std::unexpected(
        Error{fmt::format("{}: not usable as the unencrypted PEM key of {}: {}", key_file.string(),
                          certificate_file.string(), take_tls_error())});
  }
  return server_context;
}

}  // namespace holdpoint
