#include "ledger/maintenance.hpp"

#include "ledger/aead_cipher.hpp"
#include "ledger/open_store.hpp"

namespace holdpoint::ledger {

Expected<void> rotate_key(const Settings& settings, std::string_view new_key) {
  const auto rotate = [&](Store& store, const Keyring& old_keyring) -> Expected<void> {
    const bool uses_key_file = new_key.empty() && settings.key.empty();
    // A generated key must be on disk before any ciphertext depends on it.
    const auto key = uses_key_file ? generate_key(get_next_key_path(settings))
                                   : parse_key(new_key, "the new key");
    if (!key) return std::unexpected(key.error());
    if (Keyring::decrypt(old_keyring.ciphertext, *key)) {
      return std::unexpected(Error{"the new key equals the current key"});
    }
    const auto new_keyring = Keyring::create(old_keyring.root_key, *key);
    AeadCipher old_cipher(old_keyring.data_key);
    AeadCipher new_cipher(new_keyring.data_key);
    // Empty and corrupt values are left unchanged.
    const auto reencrypt = [&](std::string_view ciphertext) {
      const auto plaintext = old_cipher.decrypt_value("", std::string(ciphertext));
      return plaintext ? new_cipher.encrypt_value("", *plaintext) : std::string(ciphertext);
    };
    if (!store.rotate_key(old_keyring.ciphertext, new_keyring.ciphertext, reencrypt)) {
      return std::unexpected(Error{"a concurrent key rotation committed first"});
    }
    if (!uses_key_file) return {};
    // Unlocking renames the new key file over the old one.
    return unlock_keyring(store, settings, AccessMode::maintain).transform([](const Keyring&) {});
  };
  return with_unlocked_store(settings, AccessMode::maintain, rotate);
}

Expected<void> create_backup(const Settings& settings, const std::filesystem::path& backup_path) {
  if (!settings.postgres_url.empty()) {
    return std::unexpected(Error{"back up a PostgreSQL ledger with pg_dump"});
  }
  return catch_store_failure([&]() -> Expected<void> {
    sqlite::create_backup(settings.path, backup_path);
    return {};
  });
}

}  // namespace holdpoint::ledger
