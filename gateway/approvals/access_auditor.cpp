#include "gateway/approvals/access_auditor.hpp"

#include <boost/json/serialize.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gateway/identity/directory.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/json_fields.hpp"

namespace holdpoint::approvals {
namespace {

// Part of the stored format.
constexpr const char* access_snapshot_key = "access snapshot";

// `before` and `after` are from Directory::describe_access().
std::vector<ledger::Event> build_access_events(const boost::json::object& before,
                                               const boost::json::object& after, Time now) {
  std::vector<ledger::Event> events;
  const auto add_event = [&](std::string_view id, const boost::json::value* old_entry,
                             const boost::json::value* new_entry) {
    boost::json::object detail = (new_entry != nullptr ? new_entry : old_entry)->as_object();
    std::string type = "roles_changed";
    if (!id.starts_with("key:")) {
      if (new_entry == nullptr) detail["roles"] = boost::json::array();
      detail["previous_roles"] = boost::json::array();
      if (old_entry != nullptr) detail["previous_roles"] = old_entry->at("roles");
    } else if (old_entry != nullptr && new_entry != nullptr) {
      type = "key_changed";
      detail["previous"] = *old_entry;
    } else {
      type = new_entry != nullptr ? "key_added" : "key_removed";
    }
    events.push_back({{}, std::move(type), now, boost::json::serialize(detail)});
  };
  for (const auto& item : before) {
    if (!after.contains(item.key())) add_event(item.key(), &item.value(), nullptr);
  }
  for (const auto& item : after) {
    const auto* old_entry = before.if_contains(item.key());
    if (old_entry == nullptr || *old_entry != item.value()) {
      add_event(item.key(), old_entry, &item.value());
    }
  }
  return events;
}

}  // namespace

void AccessAuditor::enqueue_current_directory() {
  if (auto directory = repository_.get_settings().directory) {
    pending_directories_.push_back(std::move(directory));
  }
}

Task<> AccessAuditor::record_changes() {
  if (std::exchange(is_recording_, true)) co_return;
  while (!pending_directories_.empty() && repository_.is_available()) {
    const auto recorded = co_await retry_on_conflict(
        [this] { return try_record_directory(*pending_directories_.front()); });
    if (!recorded) break;
    pending_directories_.pop_front();
  }
  is_recording_ = false;
}

Task<ServiceResult<void>> AccessAuditor::try_record_directory(
    const identity::Directory& directory) {
  ledger::Lookup lookup{.kind = ledger::Kind::policy, .key = access_snapshot_key};
  const auto stored = co_await repository_.read_row(std::move(lookup));
  if (!stored) co_return std::unexpected(stored.error());
  std::string snapshot = directory.describe_access();
  ledger::Transaction transaction;
  // The first snapshot is the baseline, and has no events.
  if (stored->row) {
    transaction.events = build_access_events(
        parse_json_object(stored->row->data).value_or(boost::json::object()),
        parse_json_object(snapshot).value_or(boost::json::object()), repository_.get_time());
    if (transaction.events.empty()) co_return {};
  }
  transaction.writes.push_back(
      {.before = stored->row,
       .after = ledger::Row{.kind = ledger::Kind::policy,
                            .id = stored->row ? stored->id : generate_row_id(),
                            .data = std::move(snapshot),
                            .keys = {access_snapshot_key}}});
  if (stored->corrupt)
    transaction.writes.back().key_transfers = {{access_snapshot_key, stored->id}};
  const auto committed = co_await repository_.commit_transaction(std::move(transaction));
  if (!committed) co_return std::unexpected(committed.error());
  co_return {};
}

}  // namespace holdpoint::approvals
