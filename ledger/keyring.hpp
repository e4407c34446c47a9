#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ledger/settings.hpp"
#include "ledger/store.hpp"

namespace holdpoint::ledger {

// The ledger's internal keys, which the database stores encrypted with the ledger key.
struct Keyring {
  std::string root_key;    // derives the keys for name hashes and links; kept by a rotation
  std::string data_key;    // encrypts all other values; replaced by a rotation
  std::string ciphertext;  // as stored

  static Keyring create(std::string root_key, std::string_view key);
  static std::optional<Keyring> decrypt(std::string ciphertext, std::string_view key);
};

// Decodes 64 hex digits into 32 bytes. The error message names `source`.
Expected<std::string> parse_key(std::string_view text, std::string_view source);

std::filesystem::path get_key_path(const Settings& settings);
// The file that contains the new key during a rotation.
std::filesystem::path get_next_key_path(const Settings& settings);
// Writes a random key durably to `file`, with mode 0600, and returns it.
Expected<std::string> generate_key(const std::filesystem::path& file);

// Decrypts the store's keyring, creating it first if the ledger is new.
Expected<Keyring> unlock_keyring(Store& store, std::string_view key);
// As above, with the key from `settings` or from the key file, which a new ledger generates.
Expected<Keyring> unlock_keyring(Store& store, const Settings& settings, AccessMode access_mode);

}  // namespace holdpoint::ledger
