#include "ledger/keyring.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tuple>

#include "ledger/aead_cipher.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/file.hpp"
#include "policy/base/serialization.hpp"

namespace holdpoint::ledger {
namespace {

constexpr std::size_t key_size = 32;
constexpr std::string_view keyring_label = "k";

Expected<std::string> read_key(const std::filesystem::path& file) {
  const auto text = read_file(file);
  if (!text) return std::unexpected(Error{"cannot read the ledger's key: " + text.error().message});
  return parse_key(*text, file.string());
}

// Completes a rotation that was committed but stopped before renaming the new key file.
std::optional<Keyring> finish_rotation(const std::string& ciphertext, const Settings& settings,
                                       AccessMode access_mode) {
  const auto key = read_key(get_next_key_path(settings));
  auto keyring = key ? Keyring::decrypt(ciphertext, *key) : std::nullopt;
  if (keyring && access_mode != AccessMode::inspect) {
    std::error_code error;
    std::filesystem::rename(get_next_key_path(settings), get_key_path(settings), error);
    if (error) throw StoreFailure(get_key_path(settings).string() + ": " + error.message());
  }
  return keyring;
}

}  // namespace

Keyring Keyring::create(std::string root_key, std::string_view key) {
  Keyring keyring{std::move(root_key), generate_random_bytes(key_size)};
  keyring.ciphertext =
      AeadCipher(key).encrypt_value(keyring_label, serialize(keyring.root_key, keyring.data_key));
  return keyring;
}

std::optional<Keyring> Keyring::decrypt(std::string ciphertext, std::string_view key) {
  Keyring keyring{.ciphertext = std::move(ciphertext)};
  const auto plaintext = AeadCipher(key).decrypt_value(keyring_label, keyring.ciphertext);
  if (!plaintext || !deserialize(*plaintext, keyring.root_key, keyring.data_key))
    return std::nullopt;
  return keyring;
}

Expected<std::string> parse_key(std::string_view text, std::string_view source) {
  auto key = from_hex(ascii::trim(text));
  if (key && key->size() == key_size) return std::move(*key);
  return std::unexpected(Error{fmt::format(
      "{} must be 64 hex digits and nothing else, such as `openssl rand -hex 32` prints", source)});
}

std::filesystem::path get_key_path(const Settings& settings) {
  return settings.path.string() + ".key";
}

std::filesystem::path get_next_key_path(const Settings& settings) {
  return settings.path.string() + ".key.next";
}

Expected<std::string> generate_key(const std::filesystem::path& file) {
  auto key = generate_random_bytes(key_size);
  const auto written = write_file(file, to_hex(key) + "\n", 0600);
  if (!written) return std::unexpected(written.error());
  // After a rotation under sudo, the gateway's own user must still be able to read it.
  const std::string name = file.string();
  struct stat ledger_stat{};
  if (::stat(name.substr(0, name.rfind(".key")).c_str(), &ledger_stat) == 0) {
    std::ignore = ::chown(name.c_str(), ledger_stat.st_uid, ledger_stat.st_gid);
  }
  return key;
}

Expected<Keyring> unlock_keyring(Store& store, std::string_view key) {
  if (store.read_keyring().empty() && store.read_chains().empty()) {
    store.add_keyring(Keyring::create(generate_random_bytes(key_size), key).ciphertext);
  }
  auto ciphertext = store.read_keyring();
  if (ciphertext.empty())
    return std::unexpected(Error{"the ledger's keyring has been removed: restore a backup"});
  auto keyring = Keyring::decrypt(std::move(ciphertext), key);
  if (!keyring)
    return std::unexpected(
        Error{"wrong ledger key: this ledger was encrypted with a different key"});
  return std::move(*keyring);
}

Expected<Keyring> unlock_keyring(Store& store, const Settings& settings, AccessMode access_mode) {
  if (access_mode != AccessMode::serve && store.read_keyring().empty())
    return std::unexpected(Error{"the ledger has no keyring"});
  if (!settings.key.empty()) {
    const auto key = parse_key(settings.key, "the ledger key (ledger.key_env)");
    if (!key) return std::unexpected(key.error());
    return unlock_keyring(store, *key);
  }
  if (!settings.postgres_url.empty()) {
    return std::unexpected(
        Error{"a PostgreSQL ledger needs ledger.key_env: a variable with 64 hex digits"});
  }
  const auto ciphertext = store.read_keyring();
  if (auto rotated = finish_rotation(ciphertext, settings, access_mode)) return std::move(*rotated);
  const auto file = get_key_path(settings);
  std::error_code error;
  const bool is_new_ledger =
      ciphertext.empty() && access_mode == AccessMode::serve && !exists(file, error);
  const auto key = is_new_ledger ? generate_key(file) : read_key(file);
  if (!key) return std::unexpected(key.error());
  auto keyring = unlock_keyring(store, *key);
  if (!keyring) return std::unexpected(Error{file.string() + ": " + keyring.error().message});
  return keyring;
}

}  // namespace holdpoint::ledger
