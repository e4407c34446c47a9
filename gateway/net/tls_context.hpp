#pragma once

#include <filesystem>
#include <memory>

#include "policy/base/error.hpp"

struct ssl_ctx_st;

namespace holdpoint {

// An SSL_CTX that requires TLS 1.2 or later. Shared by all threads.
class TlsContext {
 public:
  using Shared = std::shared_ptr<const TlsContext>;

  // Verifies servers against the system's roots and, unless it is empty, `ca_file`.
  [[nodiscard]] static Expected<Shared> create_client(const std::filesystem::path& ca_file);
  [[nodiscard]] static Expected<Shared> create_server(const std::filesystem::path& certificate_file,
                                                      const std::filesystem::path& key_file);

  explicit TlsContext(ssl_ctx_st* owned);
  [[nodiscard]] ssl_ctx_st* get_native_handle() const { return context_.get(); }

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

// Returns the first reason in this thread's OpenSSL error queue, and clears the queue.
std::string take_tls_error();

}  // namespace holdpoint
