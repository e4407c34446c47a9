#include "ledger/batch_builder.hpp"

#include "policy/base/check.hpp"

namespace holdpoint::ledger {

PendingTransaction::PendingTransaction(Transaction requested,
                                       std::function<void(CommitResult)> callback,
                                       Time restore_time)
    : transaction(std::move(requested)),
      on_complete(callback ? std::move(callback) : [](const CommitResult&) {}) {
  for (auto& write : transaction.writes) {
    HOLDPOINT_CHECK(write.before || write.after);
    row_keys.push_back(to_row_key(write.before ? write.before->id : write.after->id));
    if (!write.after) {
      rows.emplace_back();
      continue;
    }
    const Row& before = get_row_or_empty(write.before);
    Row& after = *write.after;
    HOLDPOINT_CHECK(write.before ? before.id == after.id && before.kind == after.kind
                                 : is_valid_identifier(after.id));
    HOLDPOINT_CHECK(is_append_only(after.kind) ||
                    (after.header.empty() && write.put.empty() && !after.has_rollback_guard));
    after.version = before.version + 1;
    after.header_version =
        write.before && after.header == before.header ? before.header_version : after.version;
    after.restore_time = write.before ? before.restore_time : restore_time;
    rows.push_back(std::make_shared<const Row>(std::move(after)));
  }
  for (const auto& event : transaction.events) {
    HOLDPOINT_CHECK(is_valid_identifier(event.type));
    HOLDPOINT_CHECK(event.subject.empty() || is_valid_identifier(event.subject));
  }
}

const Row& PendingTransaction::get_row(std::size_t write_index) const {
  return rows[write_index] ? *rows[write_index] : *transaction.writes[write_index].before;
}

void BatchBuilder::add_mutable_row(const Write& write, const RowPtr& after, RowKey row_key) {
  if (!after) {
    batch_.removed_rows.push_back({.row_key = row_key, .version = write.before->version + 1});
    return;
  }
  auto& writes = write.before ? batch_.updated_rows : batch_.inserted_rows;
  writes.push_back({row_key, after->id, after->version, codec_.encrypt_state(*after)});
}

void BatchBuilder::add_call(const Write& write, const Row& after, RowKey row_key) {
  Batch::CallWrite call{.row_key = row_key};
  const auto write_blob = [&](Slot slot, std::string ciphertext) {
    if (is_call_column(slot)) {
      (slot == Slot::view ? call.view : call.request) = std::move(ciphertext);
    } else {
      auto& writes = ciphertext.empty() ? batch_.erased_blobs : batch_.written_blobs;
      writes.push_back({row_key, slot, std::move(ciphertext)});
    }
  };
  for (const Slot slot : write.erase) write_blob(slot, "");
  for (const auto& [slot, bytes] : write.put) {
    write_blob(slot, codec_.encrypt_blob(after.id, slot, *bytes));
  }
  if (after.has_rollback_guard != get_row_or_empty(write.before).has_rollback_guard) {
    write_blob(rollback_guard_slot, after.has_rollback_guard
                                        ? codec_.encrypt_blob(after.id, rollback_guard_slot, "")
                                        : "");
  }
  if (after.header_version == after.version) call.header = codec_.encrypt_header(after);
  if (!write.before) {
    call.id = after.id;
    batch_.inserted_calls.push_back(std::move(call));
  } else if (call.header || call.view || call.request) {
    batch_.updated_calls.push_back(std::move(call));
  }
}

void BatchBuilder::add_index_changes(const Write& write, const Row& after, RowKey row_key) {
  const Row& before = get_row_or_empty(write.before);
  const auto add_entries = [&](const Row& row, const Row& other, auto& writes) {
    for_each_difference(row.index_entries, other.index_entries, [&](const IndexEntry& entry) {
      writes.push_back({codec_.hash_name(entry.index), entry.rank, row_key});
    });
    if (!row.due || row.due == other.due) return;
    writes.push_back(
        {codec_.hash_due_index(row.kind), row.due->time_since_epoch().count(), row_key});
  };
  add_entries(before, after, batch_.removed_entries);
  add_entries(after, before, batch_.inserted_entries);
  for_each_difference(before.keys, after.keys, [&](const std::string& key) {
    batch_.released_keys.push_back({codec_.hash_key(key), row_key});
  });
  for_each_difference(after.keys, before.keys, [&](const std::string& key) {
    const auto transfer = std::ranges::find(write.key_transfers, key, &KeyTransfer::key);
    if (transfer == write.key_transfers.end()) {
      batch_.inserted_keys.push_back({codec_.hash_key(key), row_key});
    } else {
      batch_.transferred_keys.push_back(
          {codec_.hash_key(key), row_key, to_row_key(transfer->owner_id)});
    }
  });
  for_each_difference(before.counters, after.counters,
                      [&](const auto& name) { --counter_deltas_[codec_.hash_name(name)]; });
  for_each_difference(after.counters, before.counters,
                      [&](const auto& name) { ++counter_deltas_[codec_.hash_name(name)]; });
}

void BatchBuilder::add_event(const PendingTransaction& pending, const Event& event,
                             std::span<Batch::Transition> transitions) {
  std::int64_t version = 0;
  auto transition = transitions.end();
  for (std::size_t i = 0; i < pending.rows.size(); ++i) {
    if (pending.get_row(i).id != event.subject) continue;
    version = get_row_or_empty(pending.transaction.writes[i].before).version + 1;
    transition = std::ranges::find(transitions, pending.row_keys[i], &Batch::Transition::row_key);
  }
  auto linked = codec_.link_event(head_, event, version);
  if (transition != transitions.end() && transition->position == 0) {
    transition->position = linked.head.position;
    transition->type = event.type;
    transition->at = event.at;
    transition->event = codec_.encrypt_event(linked, true);
  } else {
    batch_.events.push_back({event.subject, std::nullopt, version, head_.chain,
                             linked.head.position, event.type, event.at,
                             codec_.encrypt_event(linked, false)});
  }
  head_ = std::move(linked.head);
}

void BatchBuilder::add_transaction(const PendingTransaction& pending) {
  const std::size_t first_transition = batch_.transitions.size();
  for (std::size_t i = 0; i < pending.rows.size(); ++i) {
    const Write& write = pending.transaction.writes[i];
    const RowPtr& after = pending.rows[i];
    const RowKey row_key = pending.row_keys[i];
    if (!is_append_only(pending.get_row(i).kind)) {
      add_mutable_row(write, after, row_key);
    } else if (after) {
      batch_.transitions.push_back({row_key, after->version, codec_.encrypt_state(*after)});
      add_call(write, *after, row_key);
    } else {
      batch_.transitions.push_back({row_key, write.before->version + 1});
      batch_.removed_calls.push_back(row_key);
    }
    add_index_changes(write, get_row_or_empty(after), row_key);
  }
  for (const auto& event : pending.transaction.events) {
    add_event(pending, event, std::span(batch_.transitions).subspan(first_transition));
  }
}

Batch BatchBuilder::build_batch(std::int64_t batch_sequence) {
  batch_.chain = {head_.chain, batch_sequence, codec_.encrypt_head(head_)};
  std::ranges::sort(batch_.transitions, {}, &Batch::Transition::row_key);
  for (auto* writes : {&batch_.updated_rows, &batch_.removed_rows, &batch_.inserted_rows}) {
    std::ranges::sort(*writes, {}, &Batch::MutableRowWrite::row_key);
  }
  for (auto* writes : {&batch_.inserted_keys, &batch_.transferred_keys}) {
    std::ranges::sort(*writes, {}, &Batch::KeyWrite::hash);
  }
  for (const auto& [counter_hash, amount] : counter_deltas_) {
    if (amount != 0) batch_.counter_deltas.push_back({counter_hash, amount});
  }
  return std::move(batch_);
}

}  // namespace holdpoint::ledger
