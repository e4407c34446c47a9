#include "ledger/codec.hpp"

#include <boost/endian/conversion.hpp>
#include <utility>

#include "policy/base/ascii.hpp"
#include "policy/base/bytes.hpp"
#include "policy/base/serialization.hpp"

namespace holdpoint::ledger {

void visit_fields(auto& io, MaybeConst<IndexEntry> auto& entry) { io(entry.index, entry.rank); }
void visit_fields(auto& io, MaybeConst<Row> auto& row) {
  io(row.kind, row.id, row.version, row.data, row.due, row.index_entries, row.keys, row.counters);
}
void visit_fields(auto& io, MaybeConst<ChainHead> auto& head) {
  io(head.chain, head.position, head.link);
}
void visit_fields(auto& io, MaybeConst<LinkedEvent> auto& linked) {
  auto& event = linked.event;
  io(linked.head, linked.version, event.subject, event.type, event.at, event.detail);
}

namespace {

constexpr std::size_t max_cached_name_hashes = 1024;

// Each table has its own labels, so a value that is moved to another table fails to decrypt.
constexpr std::string_view format_1_row_label = "r", head_label = "h";
std::string_view get_state_label(bool is_append_only) { return is_append_only ? "s" : "m"; }
std::string_view get_event_label(bool is_in_transition) { return is_in_transition ? "t" : "e"; }
std::string build_header_label(const Row& row) {
  return 'c' + serialize(row.id, row.header_version);
}
std::string build_blob_label(std::string_view id, Slot slot) { return 'b' + serialize(id, slot); }

bool decrypt_fields(AeadCipher& cipher, std::string_view label, std::string ciphertext,
                    auto&... values) {
  const auto plaintext = cipher.decrypt_value(label, std::move(ciphertext));
  return plaintext && deserialize(*plaintext, values...);
}

}  // namespace

bool is_valid_identifier(std::string_view text) {
  return !text.empty() && text.size() <= 128 && ascii::is_visible(text);
}

Codec::Codec(const Keyring& keyring)
    : cipher_(keyring.data_key),
      name_hmac_(Hmac(keyring.root_key)("names")),
      link_hmac_(Hmac(keyring.root_key)("links")) {}

std::string Codec::encrypt_state(const Row& row) {
  return cipher_.encrypt_value(get_state_label(is_append_only(row.kind)),
                               serialize(row, row.header_version, row.has_rollback_guard));
}

std::string Codec::encrypt_header(const Row& row) {
  return cipher_.encrypt_value(build_header_label(row), row.header);
}

std::string Codec::encrypt_blob(std::string_view id, Slot slot, std::string_view bytes) {
  return cipher_.encrypt_value(build_blob_label(id, slot), bytes);
}

std::string Codec::encrypt_head(const ChainHead& head) {
  return cipher_.encrypt_value(head_label, serialize(head));
}

std::string Codec::encrypt_event(const LinkedEvent& linked, bool is_in_transition) {
  return cipher_.encrypt_value(get_event_label(is_in_transition), serialize(linked));
}

LookupResult Codec::decrypt_row(StoredRow stored, Time restore_time) {
  if (!stored.row_key) return {};
  if (!is_valid_identifier(stored.id) || to_row_key(stored.id) != stored.row_key) {
    return {.corrupt = true, .id = make_placeholder_id(*stored.row_key)};
  }
  Row row{.restore_time = restore_time};
  bool is_valid =
      decrypt_fields(cipher_, get_state_label(stored.is_append_only), std::move(stored.state), row,
                     row.header_version, row.has_rollback_guard) &&
      row.id == stored.id && row.version == stored.version;
  const auto decrypt = [&](const std::string& label, std::string& ciphertext) {
    auto plaintext = cipher_.decrypt_value(label, std::move(ciphertext));
    is_valid = is_valid && plaintext;
    return std::move(plaintext).value_or("");
  };
  if (stored.is_append_only) row.header = decrypt(build_header_label(row), stored.header);
  if (row.has_rollback_guard) {
    decrypt(build_blob_label(row.id, rollback_guard_slot), stored.rollback_guard);
  }
  Blobs blobs;
  for (const Slot slot : all_slots) {
    auto& ciphertext = stored.blobs.at(to_index(slot));
    if (ciphertext.empty()) continue;
    blobs.at(to_index(slot)) =
        make_shared_bytes(decrypt(build_blob_label(row.id, slot), ciphertext));
  }
  if (!is_valid) return {.corrupt = true, .id = std::move(stored.id)};
  return {.row = std::make_shared<const Row>(std::move(row)),
          .id = std::move(stored.id),
          .blobs = std::move(blobs)};
}

std::optional<ChainHead> Codec::decrypt_head(const Chain& chain) {
  ChainHead head;
  if (!decrypt_fields(cipher_, head_label, chain.ciphertext, head) || head.chain != chain.number) {
    return std::nullopt;
  }
  return head;
}

std::optional<LinkedEvent> Codec::decrypt_event(const StoredEvent& stored) {
  LinkedEvent linked;
  const auto label = get_event_label(stored.row_key.has_value());
  if (!decrypt_fields(cipher_, label, stored.ciphertext, linked)) return std::nullopt;
  return linked;
}

MigratedRow Codec::migrate_row(Format1Row old_row) {
  const auto kind = static_cast<Kind>(old_row.kind);
  MigratedRow migrated{.id = old_row.id,
                       .row_key = to_row_key(old_row.id),
                       .is_append_only = is_append_only(kind),
                       .version = old_row.version,
                       .due_index_hash = hash_due_index(kind),
                       .due = old_row.due};
  Row row;
  if (!decrypt_fields(cipher_, format_1_row_label, std::move(old_row.ciphertext), row) ||
      old_row.is_outdated || row.id != old_row.id || row.version != old_row.version ||
      row.due != old_row.due || std::to_underlying(row.kind) != old_row.kind) {
    return migrated;
  }
  if (migrated.is_append_only) {
    row.header = std::exchange(row.data, {});
    row.header_version = row.version;
    migrated.header = encrypt_header(row);
  }
  migrated.state = encrypt_state(row);
  return migrated;
}

LinkedEvent Codec::link_event(const ChainHead& previous, Event event, std::int64_t version) const {
  LinkedEvent linked{std::move(event), version, previous};
  ++linked.head.position;
  linked.head.link = link_hmac_(serialize(linked));
  return linked;
}

std::string Codec::hash_key(std::string_view key) const {
  std::string hash = name_hmac_({"k", key});
  hash.resize(16);
  return hash;
}

std::int64_t Codec::hash_name(const std::string& name) {
  if (name_hash_cache_.size() == max_cached_name_hashes) name_hash_cache_.clear();
  const auto [entry, is_new] = name_hash_cache_.try_emplace(name);
  if (is_new) {
    entry->second = boost::endian::load_big_s64(as_unsigned_bytes(name_hmac_({"n", name})));
  }
  return entry->second;
}

std::int64_t Codec::hash_due_index(Kind kind) {
  return hash_name(std::string("due ") + static_cast<char>(kind));
}

bool has_matching_columns(const StoredEvent& stored, const LinkedEvent& linked) {
  const Event& event = linked.event;
  return stored.chain == linked.head.chain && stored.position == linked.head.position &&
         stored.version == linked.version && stored.type == event.type && stored.at == event.at &&
         (stored.row_key ? stored.row_key == to_row_key(event.subject)
                         : stored.subject == event.subject);
}

}  // namespace holdpoint::ledger
