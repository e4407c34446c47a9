#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "approval/standing.hpp"
#include "approval/transition.hpp"
#include "ledger/derived_hmac.hpp"

namespace holdpoint::approvals {

// Builds rows with the index names and unique keys that find them. All names are part of the
// stored format. Thread-safe.
class IndexKeyBuilder {
 public:
  enum class IndexKind : char { open = 'o', unknown = 'u', all = 'a', standing = 's' };

  // Sent approvals whose response identical calls can still get, ranked by hash_resource_path().
  static constexpr std::string_view replayable_index = "replayable";
  static constexpr std::string_view pending_counter = "pending";
  static constexpr std::string_view unknown_counter = "unknown";

  // The purpose is part of the stored format.
  explicit IndexKeyBuilder(const ledger::Ledger& ledger) : hmac_(ledger, "desk marks") {}

  // Returns 16 bytes of an HMAC. `purpose` provides domain separation. Requires
  // Ledger::is_open().
  [[nodiscard]] std::string compute_keyed_hash(char purpose, std::string_view bytes) const;
  [[nodiscard]] std::int64_t hash_resource_path(std::string_view tenant, std::string_view api,
                                                std::string_view path) const;

  // The key of a call like that of `record`, with this policy::build_revision_text().
  [[nodiscard]] std::string compute_revision_key(const approval::Record& record,
                                                 std::string_view revision_text) const;

  // The key of the latest approval with this content among those that have a Holdpoint-Call.
  static std::string get_content_key(const approval::DeduplicationKeys& keys) {
    return "l" + keys.content;
  }
  static std::string get_index_name(IndexKind kind, std::string_view scope);
  static std::string get_run_index_name(std::string_view tenant, std::string_view run);
  static std::string get_pending_counter_name(const approval::Principal& caller);
  static std::string serialize_caller(const approval::Principal& caller);

  // Returns the rank of `row` in the replayable index, if it is in that index.
  static std::optional<std::int64_t> get_resource_hash(const ledger::Row& row);

  // `before` is the record's previous row, or null.
  [[nodiscard]] ledger::Row build_row(const approval::Record& record,
                                      const approval::Retention& retention,
                                      const ledger::Row* before) const;
  static ledger::Row build_row(const approval::StandingPermission& standing);

 private:
  ledger::DerivedHmac hmac_;
};

}  // namespace holdpoint::approvals
