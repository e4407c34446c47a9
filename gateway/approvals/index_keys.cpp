#include "gateway/approvals/index_keys.hpp"

#include <algorithm>

#include "approval/access.hpp"
#include "approval/eval_run.hpp"
#include "approval/events.hpp"
#include "approval/serialization.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/serialization.hpp"

namespace holdpoint::approvals {

std::string IndexKeyBuilder::compute_keyed_hash(char purpose, std::string_view bytes) const {
  std::string hash = hmac_.get_hmac()({{&purpose, 1}, bytes});
  hash.resize(16);
  return hash;
}

std::int64_t IndexKeyBuilder::hash_resource_path(std::string_view tenant, std::string_view api,
                                                 std::string_view path) const {
  if (path.ends_with('/')) path.remove_suffix(1);
  std::int64_t number = 0;
  for (const char byte :
       compute_keyed_hash('p', serialize(tenant, api, percent_decode(path))).substr(0, 7)) {
    number = number * 256 + static_cast<unsigned char>(byte);
  }
  return number;
}

std::string IndexKeyBuilder::compute_revision_key(const approval::Record& record,
                                                  std::string_view revision_text) const {
  const std::string_view run = record.run;
  return compute_keyed_hash(
      'v', serialize(serialize_caller(record.caller),
                     run.starts_with(approval::eval_run_prefix) ? run : "", record.api,
                     record.method, record.path, record.header_hash, revision_text));
}

std::optional<std::int64_t> IndexKeyBuilder::get_resource_hash(const ledger::Row& row) {
  const auto entry =
      std::ranges::find(row.index_entries, replayable_index, &ledger::IndexEntry::index);
  if (entry == row.index_entries.end()) return std::nullopt;
  return entry->rank;
}

std::string IndexKeyBuilder::get_index_name(IndexKind kind, std::string_view scope) {
  std::string name(1, static_cast<char>(kind));
  name += scope;
  return name;
}

std::string IndexKeyBuilder::get_run_index_name(std::string_view tenant, std::string_view run) {
  return "n" + serialize(tenant, run);
}

std::string IndexKeyBuilder::serialize_caller(const approval::Principal& caller) {
  return serialize(caller.tenant, caller.actor, caller.person);
}

std::string IndexKeyBuilder::get_pending_counter_name(const approval::Principal& caller) {
  // Without the requester, which the agent can choose.
  return "g" + serialize(caller.tenant, caller.actor);
}

ledger::Row IndexKeyBuilder::build_row(const approval::Record& record,
                                       const approval::Retention& retention,
                                       const ledger::Row* before) const {
  using approval::Status;
  ledger::Row row{
      .id = record.id,
      .header = approval::encode_header(record),
      .data = approval::encode_state(record),
      .due = approval::get_next_due_time(record, retention),
      .has_rollback_guard = record.status == Status::pending || record.status == Status::approved};

  // A result that is reserved in its own commit is about to be delivered, which moves the due time
  // again. If the previous time passes first, the maintenance scan moves it.
  if (before != nullptr && record.visible_version > before->version &&
      !record.delivery.reservation_id.empty()) {
    row.due = std::min(row.due, before->due);
  }

  // The rank is constant, so that transitions between open statuses write no index entry.
  const std::int64_t queue_rank =
      static_cast<std::int64_t>(record.requirements.priority) * (std::int64_t{1} << 48U) +
      record.expires_at.time_since_epoch().count();
  const auto scopes = approval::get_call_visibility_scopes(record.caller, record.requirements);
  row.index_entries.reserve(2 * scopes.size() + 2);
  for (const auto& scope : scopes) {
    row.index_entries.push_back({get_index_name(IndexKind::all, scope), -record.sequence});
    if (is_open(record.status))
      row.index_entries.push_back({get_index_name(IndexKind::open, scope), queue_rank});
    if (record.status == Status::unknown) {
      row.index_entries.push_back({get_index_name(IndexKind::unknown, scope), queue_rank});
    }
  }
  if (!record.run.empty()) {
    row.index_entries.push_back(
        {get_run_index_name(record.caller.tenant, record.run), -record.sequence});
  }
  if (record.replayable) {
    const auto resource_hash = before != nullptr ? get_resource_hash(*before) : std::nullopt;
    row.index_entries.push_back(
        {std::string(replayable_index),
         resource_hash ? *resource_hash
                       : hash_resource_path(record.caller.tenant, record.api, record.path)});
  }

  row.keys = record.deduplication_keys.idempotency_keys;
  row.keys.append_range(record.deduplication_keys.revision_keys);
  if (!record.deduplication_keys.identity.empty())
    row.keys.push_back(record.deduplication_keys.identity);
  if (record.deduplication_keys.by_call_id)
    row.keys.push_back(get_content_key(record.deduplication_keys));
  if (record.status == Status::pending) {
    row.counters = {std::string(pending_counter), get_pending_counter_name(record.caller)};
  }
  if (record.status == Status::unknown) row.counters = {std::string(unknown_counter)};
  return row;
}

ledger::Row IndexKeyBuilder::build_row(const approval::StandingPermission& standing) {
  // In the header, so that each use invalidates the versions with more uses left.
  ledger::Row row{.kind = ledger::Kind::standing,
                  .id = standing.id,
                  .header = approval::encode_value(standing),
                  .due = standing.expires_at,
                  .keys = {standing.scope}};
  for (const auto& scope :
       approval::get_call_visibility_scopes(standing.caller, standing.requirements)) {
    row.index_entries.push_back({get_index_name(IndexKind::standing, scope),
                                 -standing.created_at.time_since_epoch().count()});
  }
  return row;
}

}  // namespace holdpoint::approvals
