#include "ledger/store.hpp"

#include <fmt/format.h>

#include <boost/endian/conversion.hpp>

#include "policy/base/crypto.hpp"

namespace holdpoint::ledger {

RowKey to_row_key(std::string_view id) {
  // A table, because branches on random digits are mispredicted.
  static constexpr auto digit_values = [] {
    std::array<std::uint8_t, 256> values{};
    values.fill(16);
    for (std::uint8_t value = 0; value < 16; ++value) values["0123456789abcdef"[value]] = value;
    return values;
  }();
  const auto get_value = [](char c) { return digit_values[static_cast<unsigned char>(c)]; };
  std::size_t start = id.size();
  while (start > 0 && get_value(id[start - 1]) < 16) --start;
  if (id.size() - start != 32) {
    return boost::endian::load_big_s64(as_unsigned_bytes(compute_sha256(id)));
  }
  std::uint64_t key = 0;
  for (const char c : id.substr(start, 16)) key = key << 4U | get_value(c);
  return static_cast<RowKey>(key);
}

std::string make_placeholder_id(RowKey row_key) {
  return fmt::format("{:016x}{:016}", static_cast<std::uint64_t>(row_key), 0);
}

void check_format(std::int64_t stored_format, AccessMode access_mode) {
  if (stored_format > current_format || stored_format < 0) {
    throw StoreFailure(fmt::format(
        "the ledger has format {}, and this holdpoint supports formats up to {}: upgrade holdpoint",
        stored_format, current_format));
  }
  if (access_mode == AccessMode::serve || stored_format == current_format) return;
  if (stored_format == 0) {
    throw StoreFailure("there is no ledger in this database: `holdpoint serve` creates one");
  }
  throw StoreFailure(
      fmt::format("the ledger has format {}: `holdpoint serve` migrates it to format {}",
                  stored_format, current_format));
}

std::vector<EncryptedTable> get_encrypted_tables() {
  return {
      {"ledger_chains", {"ciphertext"}},          {"ledger_events", {"ciphertext"}},
      {"ledger_blobs", {"ciphertext"}},           {"ledger_mutable_rows", {"state"}},
      {"ledger_transitions", {"event", "state"}}, {"ledger_calls", {"header", "view", "request"}}};
}

std::string build_event_query(const EventFilter& filter) {
  const std::string events = fmt::format(
      "(SELECT subject, NULL AS row_key, version, chain, position, type, at, ciphertext"
      " FROM ledger_events WHERE at >= $1 AND at < $2 {}"
      " UNION ALL SELECT '', row_key, version, chain, position, type, at, event"
      " FROM ledger_transitions WHERE position > 0 AND at >= $1 AND at < $2 {}) e",
      filter.subject ? "AND subject = $3" : "", filter.subject ? "AND row_key = $4" : "");
  if (filter.max_count_per_type == 0) {
    return fmt::format("SELECT * FROM {} ORDER BY {} chain, position", events,
                       filter.in_chain_order ? "" : "at,");
  }
  return fmt::format(
      "SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY type ORDER BY at DESC) AS n"
      " FROM {}) numbered WHERE n <= {} ORDER BY at, version, chain, position",
      events, filter.max_count_per_type);
}

}  // namespace holdpoint::ledger
