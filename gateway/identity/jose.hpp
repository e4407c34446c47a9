#pragma once

#include <boost/json/object.hpp>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/base/error.hpp"
#include "policy/base/time.hpp"

struct _cjose_jwk_int;
struct _cjose_jws_int;

// JWT parsing and signature verification, implemented with cjose.
namespace holdpoint::identity {

inline constexpr std::size_t max_token_bytes = 16 * 1024;

// An RSA key of 2048 bits or more, or an EC key. Never a shared secret.
struct PublicKey {
  std::string id, algorithm;  // each empty if the JWK omits it
  std::string text;           // its JWK, by which two keys are compared
  std::shared_ptr<_cjose_jwk_int> jwk;
};
using PublicKeys = std::vector<PublicKey>;

// Returns the first 100 RSA and EC signing keys of a JWK set.
[[nodiscard]] Expected<PublicKeys> parse_jwks(const boost::json::object& jwks);
// Returns one key for each PUBLIC KEY block.
[[nodiscard]] Expected<PublicKeys> parse_pem_keys(std::string_view pem);

// A compact JWS whose payload is a JSON object. Its claims are untrusted until is_signed_by().
class Jwt {
 public:
  [[nodiscard]] static std::optional<Jwt> parse(std::string_view text);

  [[nodiscard]] const std::string& get_algorithm() const { return algorithm_; }
  [[nodiscard]] const std::string& get_key_id() const { return key_id_; }
  [[nodiscard]] const boost::json::object& get_claims() const { return claims_; }

  // Also false if the key type does not match the algorithm.
  [[nodiscard]] bool is_signed_by(const PublicKey& key) const;

 private:
  std::shared_ptr<_cjose_jws_int> jws_;
  std::string algorithm_, key_id_;
  std::size_t signature_bytes_ = 0;
  boost::json::object claims_;
};

// Returns the claims of a forwarded token without verifying it, or an empty object for a non-JWT.
boost::json::object read_unverified_claims(std::string_view token);

// Returns nullopt unless the claim is a number.
std::optional<Time> get_time_claim(const boost::json::object& claims, std::string_view name);

}  // namespace holdpoint::identity
