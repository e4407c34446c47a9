#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "ledger/aead_cipher.hpp"
#include "ledger/keyring.hpp"
#include "ledger/migration.hpp"
#include "ledger/store.hpp"

namespace holdpoint::ledger {

// The end of an audit chain. Each link is a keyed hash of an event and the previous link.
struct ChainHead {
  std::int64_t chain = 0;
  std::int64_t position = 0;  // 0 before the first event
  std::string link;
  bool operator==(const ChainHead&) const = default;
};

struct LinkedEvent {
  Event event;
  std::int64_t version = 0;  // as in StoredEvent
  ChainHead head;            // of the chain after this event
};

// Whether `text` is valid as a row id or an event type.
bool is_valid_identifier(std::string_view text);

// Converts between values and their stored form. Not thread-safe.
class Codec {
 public:
  explicit Codec(const Keyring& keyring);

  std::string encrypt_state(const Row& row);
  std::string encrypt_header(const Row& row);
  std::string encrypt_blob(std::string_view id, Slot slot, std::string_view bytes);
  std::string encrypt_head(const ChainHead& head);
  std::string encrypt_event(const LinkedEvent& linked, bool is_in_transition);

  // The result is corrupt unless every column and blob is authentic and belongs to the row.
  LookupResult decrypt_row(StoredRow stored, Time restore_time);
  std::optional<ChainHead> decrypt_head(const Chain& chain);
  // Does not check the plaintext columns: see has_matching_columns().
  std::optional<LinkedEvent> decrypt_event(const StoredEvent& stored);

  // The `data` of an append-only row becomes its header. A corrupt row stays corrupt.
  MigratedRow migrate_row(Format1Row old_row);

  [[nodiscard]] LinkedEvent link_event(const ChainHead& previous, Event event,
                                       std::int64_t version) const;

  [[nodiscard]] std::string hash_key(std::string_view key) const;
  // For indexes and counters. Scans check each row against the name, so a collision leaks nothing.
  [[nodiscard]] std::int64_t hash_name(const std::string& name);
  // The hash of the index that orders the rows of `kind` by due time.
  [[nodiscard]] std::int64_t hash_due_index(Kind kind);

 private:
  AeadCipher cipher_;
  Hmac name_hmac_, link_hmac_;
  std::unordered_map<std::string, std::int64_t> name_hash_cache_;
};

bool has_matching_columns(const StoredEvent& stored, const LinkedEvent& linked);

}  // namespace holdpoint::ledger
