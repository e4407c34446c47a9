#include "policy/base/crypto.hpp"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <array>
#include <mutex>
#include <vector>

#include "policy/base/bytes.hpp"
#include "policy/base/check.hpp"

namespace holdpoint {

std::string compute_sha256(std::initializer_list<std::string_view> parts) {
  // Fetching the algorithm costs more than hashing a short text, so it is done once.
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  thread_local const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(
      EVP_MD_CTX_new(), EVP_MD_CTX_free);
  HOLDPOINT_CHECK(EVP_DigestInit_ex2(context.get(), algorithm, nullptr) == 1);
  for (const auto part : parts) EVP_DigestUpdate(context.get(), part.data(), part.size());
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  HOLDPOINT_CHECK(EVP_DigestFinal_ex(context.get(), as_unsigned_bytes(digest), nullptr) == 1);
  return digest;
}

// Creating a context costs more than hashing a short input, so contexts are pooled.
struct Hmac::ContextPool {
  using Context = std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)>;

  static Context create_context() {
    static EVP_MAC* const algorithm = EVP_MAC_fetch(nullptr, "HMAC", nullptr);
    Context context(EVP_MAC_CTX_new(algorithm), EVP_MAC_CTX_free);
    std::string digest = "SHA256";
    const std::array parameters{
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
        OSSL_PARAM_construct_end()};
    HOLDPOINT_CHECK(context && EVP_MAC_CTX_set_params(context.get(), parameters.data()) == 1);
    return context;
  }

  Context acquire_context() {
    const std::lock_guard lock(mutex);
    if (idle_contexts.empty()) return create_context();
    Context context = std::move(idle_contexts.back());
    idle_contexts.pop_back();
    return context;
  }
  void release_context(Context context) {
    const std::lock_guard lock(mutex);
    idle_contexts.push_back(std::move(context));
  }

  std::string key;  // data() is never null, which OpenSSL would read as "reuse the key"
  std::mutex mutex;
  std::vector<Context> idle_contexts;
};

Hmac::Hmac(std::string_view key) : contexts_(std::make_shared<ContextPool>()) {
  contexts_->key = key;
}

std::string Hmac::operator()(std::initializer_list<std::string_view> parts) const {
  auto context = contexts_->acquire_context();
  // Before OpenSSL 3.0.3, EVP_MAC_init without a key does not reset the context.
  const std::string_view key = contexts_->key;
  HOLDPOINT_CHECK(EVP_MAC_init(context.get(), as_unsigned_bytes(key), key.size(), nullptr) == 1);
  for (const auto part : parts) EVP_MAC_update(context.get(), as_unsigned_bytes(part), part.size());
  std::string tag(SHA256_DIGEST_LENGTH, '\0');
  std::size_t size = 0;
  HOLDPOINT_CHECK(EVP_MAC_final(context.get(), as_unsigned_bytes(tag), &size, tag.size()) == 1);
  contexts_->release_context(std::move(context));
  return tag;
}

std::string generate_random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  HOLDPOINT_CHECK(RAND_bytes(as_unsigned_bytes(bytes), static_cast<int>(count)) == 1);
  return bytes;
}

bool constant_time_equals(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace holdpoint
