#include "gateway/identity/jose.hpp"

#include <cjose/header.h>
#include <cjose/jwk.h>
#include <cjose/jws.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <cstdlib>

#include "policy/base/ascii.hpp"
#include "policy/base/bytes.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/json_fields.hpp"

namespace holdpoint::identity {
namespace {

// An error left in OpenSSL's queue would be attributed to this thread's next TLS read.
struct OpenSslErrorGuard {
  ~OpenSslErrorGuard() { ERR_clear_error(); }
};

bool is_rsa(const cjose_jwk_t* jwk) { return cjose_jwk_get_kty(jwk, nullptr) == CJOSE_JWK_KTY_RSA; }

std::optional<PublicKey> import_key(const boost::json::object& jwk) {
  const auto kind = get_string_member(jwk, "kty");
  if (kind != "RSA" && kind != "EC") return std::nullopt;
  if (jwk.contains("use") && get_string_member(jwk, "use") != "sig") return std::nullopt;
  const auto members = kind == "RSA" ? std::vector{"n", "e"} : std::vector{"crv", "x", "y"};
  boost::json::object public_members{{"kty", kind}};
  for (const auto* member : members) {
    if (get_string_member(jwk, member).empty()) return std::nullopt;
    public_members[member] = get_string_member(jwk, member);
  }

  PublicKey key{std::string(get_string_member(jwk, "kid")),
                std::string(get_string_member(jwk, "alg")), boost::json::serialize(public_members)};
  cjose_jwk_t* const imported = cjose_jwk_import(key.text.data(), key.text.size(), nullptr);
  if (imported == nullptr) return std::nullopt;
  key.jwk.reset(imported, cjose_jwk_release);
  if (is_rsa(imported) && cjose_jwk_get_keysize(imported, nullptr) < 2048) return std::nullopt;
  return key;
}

// In base64url, padded to `size` bytes if it is shorter.
std::string get_key_parameter(const EVP_PKEY* key, const char* name, int size = 0) {
  BIGNUM* number = nullptr;
  if (EVP_PKEY_get_bn_param(key, name, &number) != 1) return {};
  std::string bytes(static_cast<std::size_t>(std::max(size, BN_num_bytes(number))), '\0');
  BN_bn2binpad(number, as_unsigned_bytes(bytes), static_cast<int>(bytes.size()));
  BN_free(number);
  return to_base64url(bytes);
}

boost::json::object to_jwk(const EVP_PKEY* key) {
  if (EVP_PKEY_is_a(key, "RSA") == 1) {
    return {{"kty", "RSA"},
            {"n", get_key_parameter(key, OSSL_PKEY_PARAM_RSA_N)},
            {"e", get_key_parameter(key, OSSL_PKEY_PARAM_RSA_E)}};
  }
  const int bits = EVP_PKEY_get_bits(key);
  return {{"kty", "EC"},
          {"crv", "P-" + std::to_string(bits)},
          {"x", get_key_parameter(key, OSSL_PKEY_PARAM_EC_PUB_X, (bits + 7) / 8)},
          {"y", get_key_parameter(key, OSSL_PKEY_PARAM_EC_PUB_Y, (bits + 7) / 8)}};
}

// Returns the signature length for this key and algorithm, or 0 if they are incompatible.
std::size_t get_signature_size(const cjose_jwk_t* jwk, std::string_view algorithm) {
  const std::size_t bits = cjose_jwk_get_keysize(jwk, nullptr);
  if (is_rsa(jwk))
    return algorithm.starts_with("RS") || algorithm.starts_with("PS") ? (bits + 7) / 8 : 0;
  const bool is_valid = algorithm == "ES" + std::to_string(bits == 521 ? 512 : bits);
  return is_valid ? 2 * ((bits + 7) / 8) : 0;
}

bool has_compact_form(std::string_view text) {
  const auto is_valid = [](char c) {
    return ascii::is_alnum(c) || c == '-' || c == '_' || c == '.';
  };
  return text.size() <= max_token_bytes && std::ranges::count(text, '.') == 2 &&
         std::ranges::all_of(text, is_valid);
}

std::string get_header_text(cjose_header_t* header, const char* name) {
  const char* const text = cjose_header_get(header, name, nullptr);
  return text != nullptr ? text : "";
}

}  // namespace

Expected<PublicKeys> parse_jwks(const boost::json::object& jwks) {
  constexpr std::size_t max_key_count = 100;
  const OpenSslErrorGuard error_guard;
  const auto* listed = jwks.if_contains("keys");
  if (listed == nullptr || !listed->is_array())
    return std::unexpected(Error{"the response is not a JWK set"});
  PublicKeys keys;
  for (const auto& jwk : listed->get_array()) {
    if (!jwk.is_object() || keys.size() == max_key_count) continue;
    if (auto key = import_key(jwk.get_object())) keys.push_back(std::move(*key));
  }
  return keys;
}

Expected<PublicKeys> parse_pem_keys(std::string_view pem) {
  const OpenSslErrorGuard error_guard;
  const std::shared_ptr<BIO> input(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())),
                                   BIO_free);
  PublicKeys keys;
  for (char no_passphrase = 0;
       EVP_PKEY* const read = PEM_read_bio_PUBKEY(input.get(), nullptr, nullptr, &no_passphrase);) {
    const std::shared_ptr<EVP_PKEY> owned(read, EVP_PKEY_free);
    auto key = import_key(to_jwk(read));
    if (!key)
      return std::unexpected(
          Error{"a key must be RSA of 2048 bits or more, or EC on P-256, P-384 or P-521"});
    keys.push_back(std::move(*key));
  }
  if (keys.empty())
    return std::unexpected(Error{"it holds no PEM block that begins with BEGIN PUBLIC KEY"});
  return keys;
}

std::optional<Jwt> Jwt::parse(std::string_view text) {
  if (!has_compact_form(text)) return std::nullopt;
  cjose_jws_t* const jws = cjose_jws_import(text.data(), text.size(), nullptr);
  if (jws == nullptr) return std::nullopt;
  Jwt jwt;
  jwt.jws_.reset(jws, cjose_jws_release);

  cjose_header_t* const header = cjose_jws_get_protected(jws);
  // No JWS extension is supported, so a critical one is rejected (RFC 7515, section 4.1.11).
  if (char* const critical = cjose_header_get_raw(header, "crit", nullptr)) {
    std::free(critical);
    return std::nullopt;
  }
  jwt.algorithm_ = get_header_text(header, "alg");
  jwt.key_id_ = get_header_text(header, "kid");
  jwt.signature_bytes_ = (text.size() - text.rfind('.') - 1) * 3 / 4;

  std::uint8_t* payload = nullptr;
  std::size_t size = 0;
  if (!cjose_jws_get_plaintext(jws, &payload, &size, nullptr)) return std::nullopt;
  auto claims = parse_json_object({reinterpret_cast<const char*>(payload), size});
  if (!claims) return std::nullopt;
  jwt.claims_ = std::move(*claims);
  return jwt;
}

bool Jwt::is_signed_by(const PublicKey& key) const {
  if (!key.algorithm.empty() && key.algorithm != algorithm_) return false;
  // RFC 7518 fixes the signature length, so other lengths are rejected before cjose reads them.
  const std::size_t expected = get_signature_size(key.jwk.get(), algorithm_);
  if (expected == 0 || expected != signature_bytes_) return false;
  const OpenSslErrorGuard error_guard;
  return cjose_jws_verify(jws_.get(), key.jwk.get(), nullptr);
}

boost::json::object read_unverified_claims(std::string_view token) {
  // cjose refuses to read a token whose algorithm it lacks, such as EdDSA.
  if (std::ranges::count(token, '.') != 2) return {};
  const auto payload =
      from_base64(ascii::split_once(ascii::split_once(token, '.').second, '.').first);
  return parse_json_object(payload.value_or("")).value_or(boost::json::object());
}

std::optional<Time> get_time_claim(const boost::json::object& claims, std::string_view name) {
  constexpr double year_9999 = 253'402'300'799;
  const auto* value = claims.if_contains(name);
  if (value == nullptr || !value->is_number()) return std::nullopt;
  const double seconds = std::clamp(value->to_number<double>(), 0.0, year_9999);
  return Time(Duration(static_cast<Duration::rep>(seconds * 1000)));
}

}  // namespace holdpoint::identity
