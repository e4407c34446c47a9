#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "policy/base/crypto.hpp"

struct evp_cipher_ctx_st;

namespace holdpoint::ledger {

// AES-256-GCM; not thread-safe. An encrypted value is salt (12 bytes), counter (4), ciphertext and
// tag (16). Each random salt derives its own key and the counter is the nonce, so no nonce repeats
// for any number of replicas or values.
//
// `label` identifies the value. It is encrypted as a prefix instead of being associated data, so
// that a key rotation can re-encrypt any value without knowing its label.
class AeadCipher {
 public:
  explicit AeadCipher(std::string_view key) : key_derivation_(key) {}

  std::string encrypt_value(std::string_view label, std::string_view plaintext);
  // Returns nullopt if authentication fails or the label differs. Decrypts in place, so a large
  // `ciphertext` should be moved in.
  std::optional<std::string> decrypt_value(std::string_view label, std::string ciphertext);

 private:
  using Context = std::shared_ptr<evp_cipher_ctx_st>;
  [[nodiscard]] Context create_context(std::string_view salt) const;

  Hmac key_derivation_;
  std::string salt_;
  std::uint32_t counter_ = 0;
  Context encryption_context_;
  std::map<std::string, Context, std::less<>> decryption_contexts_;  // by salt
};

}  // namespace holdpoint::ledger
