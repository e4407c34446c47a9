#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "policy/base/bytes.hpp"
#include "policy/base/time.hpp"

// The ledger's data model. It contains no approval logic: the writer of a row supplies its index
// entries, unique keys and counters. The enumerator values are part of the stored format.
namespace holdpoint::ledger {

enum class Kind : std::uint8_t {
  approval = 1,
  standing = 2,
  policy = 3,
  ttl_entry = 4,
  outbox = 5,
  replica = 6,
  agent = 8,
};

// Each write of an append-only row inserts a transition, and its id is never reused. Other rows
// are updated in place, and have no header, blobs or rollback guard.
constexpr bool is_append_only(Kind kind) {
  return kind == Kind::approval || kind == Kind::standing;
}

// A row's position in a named index, which is ordered by ascending `rank` and then by row key.
struct IndexEntry {
  std::string index;
  std::int64_t rank = 0;
  bool operator==(const IndexEntry&) const = default;
};

// Every field is authenticated. The database stores `id`, `version`, `due` and the ranks in
// plaintext, names as keyed hashes, and the rest encrypted. A write costs one index operation for
// each due time, index entry or key that it adds or removes.
struct Row {
  Kind kind = Kind::approval;
  // 1 to 128 visible ASCII characters, unique across kinds, and not secret. See to_row_key().
  std::string id;
  std::string header;  // written only when it changes, which invalidates all earlier versions
  std::string data;    // written with every version
  std::optional<Time> due;
  std::vector<IndexEntry> index_entries;
  std::vector<std::string> keys;      // unique; a key belongs to the row that added it last
  std::vector<std::string> counters;  // the row adds 1 to each
  // Clearing this invalidates the versions that had it set, so that deleting later transitions
  // from the database cannot make one of them current again.
  bool has_rollback_guard = false;

  // Set by the ledger.
  std::int64_t version = 0;         // 1, then incremented by each write
  std::int64_t header_version = 0;  // the version that wrote `header`
  Time restore_time;                // Ledger::get_restore_time() when this copy was obtained

  bool operator==(const Row&) const = default;
};
using RowPtr = std::shared_ptr<const Row>;

// Names an encrypted blob of a row. Blobs are read and written only on request.
enum class Slot : std::uint8_t { request = 0, view = 1, response = 2, token = 3 };
inline constexpr std::array all_slots{Slot::request, Slot::view, Slot::response, Slot::token};
constexpr std::size_t to_index(Slot slot) { return static_cast<std::size_t>(slot); }

struct Blob {
  Slot slot = Slot::request;
  SharedBytes bytes;  // never null
};
using Blobs = std::array<SharedBytes, all_slots.size()>;  // indexed by to_index(slot)

// An entry of the audit chain. It is retained when its row is removed.
struct Event {
  std::string subject;  // a row's id, or empty
  std::string type;     // such as "approved"; visible ASCII, stored in plaintext
  Time at;
  std::string detail;  // a JSON object, stored encrypted
  bool operator==(const Event&) const = default;
};

}  // namespace holdpoint::ledger
