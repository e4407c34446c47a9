#pragma once

#include <expected>
#include <memory>

#include "gateway/config/config.hpp"
#include "gateway/identity/caller.hpp"
#include "gateway/identity/jose.hpp"
#include "gateway/identity/key_set.hpp"

namespace holdpoint::identity {

// Checks the tokens of one issuer.
class Verifier {
 public:
  // `previous` is this issuer's verifier from before a reload, or null.
  [[nodiscard]] static Expected<Verifier> create(const config::Issuer& issuer,
                                                 const TlsContext::Shared& trust,
                                                 const Verifier* previous);

  // Shares this verifier's keys.
  [[nodiscard]] Verifier with_issuer(const config::Issuer& issuer) const { return {issuer, keys_}; }

  [[nodiscard]] const config::Issuer& get_issuer() const { return issuer_; }
  [[nodiscard]] KeySet& get_key_set() const { return *keys_; }

  // Checks only `iss`, the algorithm and the signature.
  Task<std::expected<void, HttpError>> verify_signature(const Jwt& jwt) const;
  Task<std::expected<Caller, HttpError>> verify_token(const Jwt& jwt, Time now) const;

 private:
  Verifier(config::Issuer issuer, std::shared_ptr<KeySet> keys)
      : issuer_(std::move(issuer)), keys_(std::move(keys)) {}

  config::Issuer issuer_;
  std::shared_ptr<KeySet> keys_;
};

HttpError make_token_error(std::string_view reason);

}  // namespace holdpoint::identity
