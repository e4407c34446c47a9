#include "gateway/upstream/jwt_grants.hpp"

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include <boost/json/serialize.hpp>

#include "gateway/config/values.hpp"
#include "policy/base/bytes.hpp"
#include "policy/base/check.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/json_fields.hpp"

namespace holdpoint::upstream {
namespace {

class JwtSigner {
 public:
  // `key_id` may be empty.
  static Expected<JwtSigner> create_signer(std::string_view pem, std::string_view key_id) {
    const std::unique_ptr<BIO, decltype(&BIO_free)> input(
        BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
    // Without a callback, OpenSSL would prompt for a passphrase on the terminal.
    const auto refuse_passphrase = [](char*, int, int, void*) { return -1; };
    JwtSigner signer;
    signer.key_.reset(PEM_read_bio_PrivateKey(input.get(), nullptr, +refuse_passphrase, nullptr),
                      EVP_PKEY_free);
    ERR_clear_error();
    if (!signer.key_ || EVP_PKEY_is_a(signer.key_.get(), "RSA") != 1 ||
        EVP_PKEY_get_bits(signer.key_.get()) < 2048) {
      return std::unexpected(
          Error{"must contain an unencrypted RSA private key of 2048 bits or more, in PEM format"});
    }
    boost::json::object header{{"alg", "RS256"}, {"typ", "JWT"}};
    if (!key_id.empty()) header["kid"] = key_id;
    signer.encoded_header_ = to_base64url(boost::json::serialize(header));
    return signer;
  }

  // Adds `iat` and `exp`. GitHub accepts at most 10 minutes, and rejects an `iat` in its future.
  [[nodiscard]] std::string sign_claims(boost::json::object claims, Time now) const {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(now).time_since_epoch().count();
    claims["iat"] = seconds - 60;
    claims["exp"] = seconds + 540;
    std::string input = encoded_header_ + '.' + to_base64url(boost::json::serialize(claims));
    const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                          EVP_MD_CTX_free);
    auto size = static_cast<std::size_t>(EVP_PKEY_get_size(key_.get()));
    std::string signature(size, '\0');
    HOLDPOINT_CHECK(EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key_.get()) ==
                        1 &&
                    EVP_DigestSign(context.get(), as_unsigned_bytes(signature), &size,
                                   as_unsigned_bytes(input), input.size()) == 1);
    return input + '.' + to_base64url(signature);
  }

 private:
  std::shared_ptr<EVP_PKEY> key_;
  std::string encoded_header_;
};

}  // namespace

Expected<TokenCache::TokenRequester> create_github_app_requester(const policy::Auth::GithubApp& app,
                                                                 std::string_view private_key_pem,
                                                                 TlsContext::Shared trust) {
  auto signer = JwtSigner::create_signer(private_key_pem, "");
  if (!signer) return std::unexpected(signer.error());
  TokenEndpoint endpoint{.url = app.token_url, .trust = std::move(trust)};
  if (endpoint.url.empty()) {
    endpoint.url = fmt::format("https://api.github.com/app/installations/{}/access_tokens",
                               app.installation_id);
  }
  return [signer = std::move(*signer), endpoint = std::move(endpoint), app_id = app.app_id](
             const std::string& /*subject*/, Time now) {
    return endpoint.request_installation_token(signer.sign_claims({{"iss", app_id}}, now), now);
  };
}

Expected<TokenCache::TokenRequester> create_google_requester(std::string_view scope,
                                                             std::string_view key_json,
                                                             TlsContext::Shared trust) {
  const auto key = parse_json_object(key_json).value_or(boost::json::object());
  const std::string_view email = get_string_member(key, "client_email");
  TokenEndpoint endpoint{.url = std::string(get_string_member(key, "token_uri")),
                         .trust = std::move(trust)};
  if (email.empty() || !config::is_safe_url(endpoint.url)) {
    return std::unexpected(
        Error{"must be a service account's JSON key, with client_email and an https token_uri"});
  }
  auto signer = JwtSigner::create_signer(get_string_member(key, "private_key"),
                                         get_string_member(key, "private_key_id"));
  if (!signer) return std::unexpected(signer.error());
  const boost::json::object claims{{"iss", email}, {"scope", scope}, {"aud", endpoint.url}};
  return [signer = std::move(*signer), endpoint = std::move(endpoint), claims](
             const std::string& /*subject*/, Time now) {
    return endpoint.request_token(
        encode_form({{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"},
                     {"assertion", signer.sign_claims(claims, now)}}),
        false, now);
  };
}

}  // namespace holdpoint::upstream
