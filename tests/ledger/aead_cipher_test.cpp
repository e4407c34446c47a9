#include "ledger/aead_cipher.hpp"

#include <gtest/gtest.h>

namespace holdpoint::ledger {
namespace {

TEST(AeadCipher, RejectsEveryModifiedOrTruncatedValue) {
  AeadCipher cipher("key");
  const auto ciphertext = cipher.encrypt_value("label", "secret");
  EXPECT_EQ(AeadCipher("key").decrypt_value("label", ciphertext), "secret");
  EXPECT_NE(cipher.encrypt_value("label", "secret"), ciphertext);
  EXPECT_FALSE(AeadCipher("other key").decrypt_value("label", ciphertext));
  EXPECT_FALSE(cipher.decrypt_value("table", ciphertext));
  for (std::size_t i = 0; i < ciphertext.size(); ++i) {
    auto changed = ciphertext;
    changed[i] ^= 1;
    EXPECT_FALSE(cipher.decrypt_value("label", changed)) << i;
    EXPECT_FALSE(cipher.decrypt_value("label", ciphertext.substr(0, i))) << i;
  }
}

}  // namespace
}  // namespace holdpoint::ledger
