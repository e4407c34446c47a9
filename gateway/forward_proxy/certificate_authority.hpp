#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "gateway/net/task.hpp"
#include "gateway/net/tls_context.hpp"
#include "policy/base/time.hpp"

namespace holdpoint::ledger {
class Ledger;
}

namespace holdpoint::forward_proxy {

// Issues the certificates with which the forward proxy terminates TLS. The CA is created on first
// use and stored encrypted in the ledger, so all replicas share it. Thread-safe. The tasks fail
// only if the CA is not yet loaded and the ledger is unavailable.
class CertificateAuthority {
 public:
  explicit CertificateAuthority(ledger::Ledger& ledger) : ledger_(ledger) {}

  Task<Expected<std::string>> get_certificate_pem();
  // Returns a server context for `host`, which is an IP address or consists of letters, digits,
  // `-`, `_` and `.`.
  Task<Expected<TlsContext::Shared>> get_server_context(std::string host);

 private:
  struct Keys;
  struct CachedContext {
    TlsContext::Shared context;
    Time renew_at;
  };
  Task<Expected<std::shared_ptr<const Keys>>> load_keys();

  ledger::Ledger& ledger_;
  std::mutex mutex_;
  std::shared_ptr<const Keys> keys_;
  std::map<std::string, CachedContext> contexts_;
};

}  // namespace holdpoint::forward_proxy
