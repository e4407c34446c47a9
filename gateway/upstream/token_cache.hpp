#pragma once

#include <expected>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "gateway/identity/single_flight.hpp"
#include "gateway/upstream/authenticator.hpp"
#include "gateway/upstream/token_endpoint.hpp"

namespace holdpoint::upstream {

// Caches one API's access tokens by subject. Concurrent calls for one subject share one request to
// the issuer. Thread-safe.
class TokenCache {
 public:
  using Outcome = std::expected<SharedCredential, CredentialError>;
  using TokenRequester = std::function<Task<std::expected<IssuedToken, CredentialError>>(
      const std::string& subject, Time now)>;

  TokenCache(CredentialFactory factory, TokenRequester request_token, std::size_t capacity = 4096)
      : factory_(std::move(factory)),
        request_token_(std::move(request_token)),
        capacity_(capacity) {}

  // Refreshes a token shortly before it expires. If that fails, the token is used until it expires.
  Task<Outcome> get_token(std::string subject, Time now);
  void remove_token(const UpstreamCredential& credential);
  [[nodiscard]] std::size_t size() const;

 private:
  struct CacheEntry {
    SharedCredential credential;
    Time refresh_at, expires_at;
    std::optional<CredentialError> failure;  // set if the last request failed
    std::shared_ptr<identity::SingleFlight<Outcome>> flight;
  };

  Outcome store_result(CacheEntry& entry, const std::expected<IssuedToken, CredentialError>& issued,
                       Time now) const;
  void evict_entries(Time now);

  CredentialFactory factory_;
  TokenRequester request_token_;
  std::size_t capacity_;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, CacheEntry> entries_;
};

}  // namespace holdpoint::upstream
