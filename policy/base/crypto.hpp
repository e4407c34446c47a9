#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

// Thread-safe wrappers of OpenSSL's primitives. Inputs and outputs are raw bytes.
namespace holdpoint {

// Returns the 32-byte digest of the concatenation of `parts`.
std::string compute_sha256(std::initializer_list<std::string_view> parts);
inline std::string compute_sha256(std::string_view bytes) { return compute_sha256({bytes}); }

// HMAC-SHA-256 under one key, which is expanded once.
class Hmac {
 public:
  explicit Hmac(std::string_view key);
  std::string operator()(std::initializer_list<std::string_view> parts) const;
  std::string operator()(std::string_view bytes) const { return (*this)({bytes}); }

 private:
  struct ContextPool;
  std::shared_ptr<ContextPool> contexts_;
};

std::string generate_random_bytes(std::size_t count);

// The running time depends only on the sizes of `a` and `b`.
bool constant_time_equals(std::string_view a, std::string_view b);

}  // namespace holdpoint
