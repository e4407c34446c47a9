#include <gtest/gtest.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "gateway/identity/identity.hpp"
#include "gateway/net/event_loop.hpp"
#include "policy/base/bytes.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint::identity {
namespace {

class IdToken : public testing::Test {
 protected:
  ~IdToken() override { std::filesystem::remove(pem_); }

  Expected<Identity::Shared> trust_new_key(unsigned bits) {
    key_.reset(EVP_RSA_gen(bits), EVP_PKEY_free);
    std::FILE* const file = std::fopen(pem_.c_str(), "w");
    PEM_write_PUBKEY(file, key_.get());
    std::fclose(file);
    const auto config = config::parse_config(R"(
jwt: [{issuer: "https://id", agent_audience: agents, public_key_file: ")" +
                                                 pem_.string() + R"("}]
inbox: {oidc: {issuer: "https://id", client_id: inbox}}
auditor_roles: [audit]
people: [{person: ann, roles: [audit]}])",
                                             "holdpoint.yaml");
    return Identity::create(*config, nullptr);
  }

  std::string sign_token(std::string_view claims) {
    const std::string input =
        to_base64url(R"({"alg":"RS256"})") + "." +
        to_base64url(R"({"iss":"https://id","sub":"ann","exp":2000,)" + std::string(claims) + "}");
    const std::shared_ptr<EVP_MD_CTX> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    std::size_t size = 256;
    std::string signature(size, '\0');
    EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key_.get());
    EVP_DigestSign(context.get(), as_unsigned_bytes(signature), &size, as_unsigned_bytes(input),
                   input.size());
    return input + "." + to_base64url(signature);
  }

  Task<> verify_token(const Identity& identity, std::string_view claims, std::string nonce) {
    outcome = co_await identity.verify_id_token(sign_token(claims), nonce,
                                                Time(std::chrono::seconds(1000)));
  }

  std::expected<approval::Principal, HttpError> outcome;

 private:
  std::shared_ptr<EVP_PKEY> key_;
  std::filesystem::path pem_ = testing::TempDir() + "holdpoint-issuer-" + std::to_string(getpid());
};

TEST_F(IdToken, RequiresMatchingClientAndNonce) {
  const auto identity = trust_new_key(2048);
  ASSERT_TRUE(identity) << identity.error().message;
  run_task(verify_token(**identity, R"("aud":"inbox","nonce":"n","roles":["ops"])", "n"));
  ASSERT_TRUE(outcome) << outcome.error().message;
  EXPECT_EQ(*outcome, (approval::Principal{.kind = approval::Principal::Kind::person,
                                           .person = "ann",
                                           .roles = {"audit", "ops"},
                                           .auditor = true,
                                           .via = "oidc"}));
  const struct {
    const char *claims, *nonce, *reason;
  } rows[] = {
      {R"("aud":"inbox","nonce":"other")", "n", "another sign-in"},
      {R"("aud":"inbox")", "", "another sign-in"},
      {R"("aud":"other","nonce":"n")", "n", "another audience"},
      {R"("aud":["inbox","other"],"nonce":"n")", "n", "another client"},
      {R"("aud":"inbox","azp":"other","nonce":"n")", "n", "another client"},
      {R"("aud":["inbox","agents"],"azp":"inbox","nonce":"n")", "n", "an agent's"},
      {R"("aud":"inbox","act":{"sub":"bot"},"nonce":"n")", "n", "delegated"},
  };
  for (const auto& row : rows) {
    run_task(verify_token(**identity, row.claims, row.nonce));
    ASSERT_FALSE(outcome) << row.claims;
    EXPECT_NE(outcome.error().message.find(row.reason), std::string::npos)
        << outcome.error().message;
  }
}

TEST_F(IdToken, RejectsRsaKeyUnder2048Bits) {
  const auto identity = trust_new_key(1024);
  ASSERT_FALSE(identity);
  EXPECT_NE(identity.error().message.find("2048 bits"), std::string::npos);
}

}  // namespace
}  // namespace holdpoint::identity
