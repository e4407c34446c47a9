#include "gateway/forward_proxy/certificate_authority.hpp"

#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <initializer_list>

#include "gateway/net/ip_address.hpp"
#include "gateway/net/wall_time.hpp"
#include "gateway/ttl_store/ttl_store.hpp"
#include "policy/base/check.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint::forward_proxy {
namespace {

using std::chrono::days;
using Key = std::shared_ptr<EVP_PKEY>;
using Certificate = std::shared_ptr<X509>;
using MemoryBio = std::unique_ptr<BIO, decltype(&BIO_free)>;

constexpr const char* ca_entry_id = "forward-proxy-ca";  // part of the stored format
constexpr days ca_lifetime(3650), leaf_lifetime(30), leaf_renewal_age(7);
constexpr days clock_skew_allowance(1);
constexpr std::size_t max_cached_contexts = 256;
constexpr std::size_t max_common_name_size = 64;  // RFC 5280

struct Extension {
  int id;
  std::string value;
};

Key generate_key() {
  Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  HOLDPOINT_CHECK(key);
  return key;
}

// With a null `issuer` the certificate is self-signed.
Certificate issue_certificate(const std::string& common_name, const Key& key, days lifetime,
                              X509* issuer, const Key& issuer_key,
                              std::initializer_list<Extension> extensions) {
  Certificate certificate(X509_new(), X509_free);
  X509* const subject = certificate.get();
  if (issuer == nullptr) issuer = subject;
  const std::unique_ptr<BIGNUM, decltype(&BN_free)> serial(BN_new(), BN_free);
  HOLDPOINT_CHECK(subject != nullptr && serial &&
                  BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1);
  BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(subject));
  X509_set_version(subject, X509_VERSION_3);
  X509_time_adj_ex(X509_getm_notBefore(subject), -static_cast<int>(clock_skew_allowance.count()), 0,
                   nullptr);
  X509_time_adj_ex(X509_getm_notAfter(subject), static_cast<int>(lifetime.count()), 0, nullptr);
  const auto add_name_entry = [&](const char* field, const char* value) {
    X509_NAME_add_entry_by_txt(X509_get_subject_name(subject), field, MBSTRING_ASC,
                               reinterpret_cast<const unsigned char*>(value), -1, -1, 0);
  };
  add_name_entry("O", "Holdpoint");
  if (common_name.size() <= max_common_name_size) add_name_entry("CN", common_name.c_str());
  X509_set_issuer_name(subject, X509_get_subject_name(issuer));
  X509_set_pubkey(subject, key.get());

  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, subject, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    const std::unique_ptr<X509_EXTENSION, decltype(&X509_EXTENSION_free)> extension(
        X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()), X509_EXTENSION_free);
    HOLDPOINT_CHECK(extension && X509_add_ext(subject, extension.get(), -1) == 1);
  }
  HOLDPOINT_CHECK(X509_sign(subject, issuer_key.get(), EVP_sha256()) > 0);
  return certificate;
}

// Returns `certificate` in PEM, followed by `key` unless that is null.
std::string encode_pem(const Certificate& certificate, const Key& key = nullptr) {
  const MemoryBio output(BIO_new(BIO_s_mem()), BIO_free);
  HOLDPOINT_CHECK(PEM_write_bio_X509(output.get(), certificate.get()) == 1);
  HOLDPOINT_CHECK(!key || PEM_write_bio_PrivateKey(output.get(), key.get(), nullptr, nullptr, 0,
                                                   nullptr, nullptr) == 1);
  char* data = nullptr;
  const auto size = BIO_get_mem_data(output.get(), &data);
  return {data, static_cast<std::size_t>(size)};
}

// Python 3.13 requires these three extensions of a CA, and the key identifier of a leaf.
std::string generate_ca_pem() {
  const Key key = generate_key();
  const std::string name = "Holdpoint CA " + to_hex(generate_random_bytes(4));
  return encode_pem(issue_certificate(name, key, ca_lifetime + leaf_lifetime, nullptr, key,
                                      {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                       {NID_key_usage, "critical,keyCertSign"},
                                       {NID_subject_key_identifier, "hash"}}),
                    key);
}

}  // namespace

struct CertificateAuthority::Keys {
  explicit Keys(const std::string& pem) {
    const MemoryBio input(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
    ca_certificate.reset(PEM_read_bio_X509(input.get(), nullptr, nullptr, nullptr), X509_free);
    ca_key.reset(PEM_read_bio_PrivateKey(input.get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
    HOLDPOINT_CHECK(ca_certificate && ca_key);
  }

  [[nodiscard]] TlsContext::Shared create_server_context(const std::string& host) const {
    const Certificate leaf = issue_certificate(
        host, leaf_key, leaf_lifetime, ca_certificate.get(), ca_key,
        {{NID_basic_constraints, "critical,CA:FALSE"},
         {NID_key_usage, "critical,digitalSignature"},
         {NID_ext_key_usage, "serverAuth"},
         {NID_authority_key_identifier, "keyid:always"},
         {NID_subject_alt_name, (parse_ip_address(host) ? "IP:" : "DNS:") + host}});
    auto context = std::make_shared<const TlsContext>(SSL_CTX_new(TLS_server_method()));
    SSL_CTX* const handle = context->get_native_handle();
    // Held callers are idle, and stateless tickets need no session cache.
    SSL_CTX_set_mode(handle, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(handle, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(handle, 1);
    HOLDPOINT_CHECK(SSL_CTX_use_cert_and_key(handle, leaf.get(), leaf_key.get(), nullptr, 1) == 1);
    return context;
  }

  Certificate ca_certificate;
  Key ca_key;
  Key leaf_key = generate_key();  // shared by all leaves of this process, and never stored
};

Task<Expected<std::shared_ptr<const CertificateAuthority::Keys>>>
CertificateAuthority::load_keys() {
  std::unique_lock lock(mutex_);
  if (keys_) co_return keys_;
  lock.unlock();
  auto entry = co_await ttl_store::read_entry(ledger_, ca_entry_id);
  if (entry && !*entry) {
    // If another replica adds its CA first, this write fails and that CA is read.
    co_await ttl_store::add_entry(ledger_, ca_entry_id, generate_ca_pem(), ca_lifetime);
    entry = co_await ttl_store::read_entry(ledger_, ca_entry_id);
  }
  if (!entry || !*entry) co_return std::unexpected(Error{"the ledger is unavailable"});
  lock.lock();
  if (!keys_) keys_ = std::make_shared<const Keys>((*entry)->data);
  co_return keys_;
}

Task<Expected<std::string>> CertificateAuthority::get_certificate_pem() {
  const auto keys = co_await load_keys();
  if (!keys) co_return std::unexpected(keys.error());
  co_return encode_pem((*keys)->ca_certificate);
}

Task<Expected<TlsContext::Shared>> CertificateAuthority::get_server_context(std::string host) {
  const auto keys = co_await load_keys();
  if (!keys) co_return std::unexpected(keys.error());
  const Time now = get_wall_time();
  const std::scoped_lock lock(mutex_);
  if (contexts_.size() >= max_cached_contexts && !contexts_.contains(host)) {
    contexts_.erase(std::ranges::min_element(
        contexts_, {}, [](const auto& entry) { return entry.second.renew_at; }));
  }
  CachedContext& cached = contexts_[host];
  if (now >= cached.renew_at)
    cached = {(*keys)->create_server_context(host), now + leaf_renewal_age};
  co_return cached.context;
}

}  // namespace holdpoint::forward_proxy
