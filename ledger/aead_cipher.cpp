#include "ledger/aead_cipher.hpp"

#include <openssl/evp.h>

#include <array>
#include <boost/endian/conversion.hpp>
#include <limits>

#include "policy/base/bytes.hpp"
#include "policy/base/check.hpp"

namespace holdpoint::ledger {
namespace {

constexpr std::size_t salt_size = 12, prefix_size = salt_size + 4, tag_size = 16;
constexpr std::size_t max_cached_contexts = 256;

void set_nonce(EVP_CIPHER_CTX* cipher, std::string_view ciphertext, bool is_encrypting) {
  // The 12-byte nonce is the last 8 bytes of the salt, followed by the counter.
  const auto* nonce = as_unsigned_bytes(ciphertext) + prefix_size - 12;
  HOLDPOINT_CHECK(EVP_CipherInit_ex2(cipher, nullptr, nullptr, nonce, is_encrypting, nullptr) == 1);
}

void update_cipher(EVP_CIPHER_CTX* cipher, std::string_view in, unsigned char* out) {
  if (in.empty()) return;
  HOLDPOINT_CHECK(in.size() <= std::numeric_limits<int>::max());
  int output_size = 0;
  HOLDPOINT_CHECK(EVP_CipherUpdate(cipher, out, &output_size, as_unsigned_bytes(in),
                                   static_cast<int>(in.size())) == 1);
}

bool finalize_cipher(EVP_CIPHER_CTX* cipher) {
  std::array<unsigned char, tag_size> unused{};
  int output_size = 0;
  return EVP_CipherFinal_ex(cipher, unused.data(), &output_size) == 1;
}

}  // namespace

AeadCipher::Context AeadCipher::create_context(std::string_view salt) const {
  Context cipher(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  const auto key = key_derivation_(salt);
  HOLDPOINT_CHECK(EVP_CipherInit_ex2(cipher.get(), EVP_aes_256_gcm(), as_unsigned_bytes(key),
                                     nullptr, 1, nullptr) == 1);
  return cipher;
}

std::string AeadCipher::encrypt_value(std::string_view label, std::string_view plaintext) {
  if (counter_ == 0) {
    salt_ = generate_random_bytes(salt_size);
    encryption_context_ = create_context(salt_);
  }
  std::string ciphertext(prefix_size + label.size() + plaintext.size() + tag_size, '\0');
  salt_.copy(ciphertext.data(), salt_size);
  auto* const out = as_unsigned_bytes(ciphertext);
  boost::endian::store_big_u32(out + salt_size, counter_++);
  set_nonce(encryption_context_.get(), ciphertext, true);
  update_cipher(encryption_context_.get(), label, out + prefix_size);
  update_cipher(encryption_context_.get(), plaintext, out + prefix_size + label.size());
  HOLDPOINT_CHECK(finalize_cipher(encryption_context_.get()));
  HOLDPOINT_CHECK(EVP_CIPHER_CTX_ctrl(encryption_context_.get(), EVP_CTRL_AEAD_GET_TAG, tag_size,
                                      out + ciphertext.size() - tag_size) == 1);
  return ciphertext;
}

std::optional<std::string> AeadCipher::decrypt_value(std::string_view label,
                                                     std::string ciphertext) {
  if (ciphertext.size() < prefix_size + label.size() + tag_size) return std::nullopt;
  const auto salt = std::string_view(ciphertext).substr(0, salt_size);
  auto cached = decryption_contexts_.find(salt);
  if (cached == decryption_contexts_.end()) {
    if (decryption_contexts_.size() == max_cached_contexts) decryption_contexts_.clear();
    cached = decryption_contexts_.emplace(salt, create_context(salt)).first;
  }
  auto* const cipher = cached->second.get();
  const auto text =
      std::string_view(ciphertext).substr(prefix_size, ciphertext.size() - prefix_size - tag_size);
  set_nonce(cipher, ciphertext, false);
  update_cipher(cipher, text, as_unsigned_bytes(ciphertext) + prefix_size);
  HOLDPOINT_CHECK(EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, tag_size,
                                      as_unsigned_bytes(ciphertext) + prefix_size + text.size()) ==
                  1);
  if (!finalize_cipher(cipher) || !text.starts_with(label)) return std::nullopt;
  ciphertext.resize(ciphertext.size() - tag_size);
  ciphertext.erase(0, prefix_size + label.size());
  return ciphertext;
}

}  // namespace holdpoint::ledger
