#include <fmt/format.h>

#include <algorithm>

#include "policy/base/crypto.hpp"
#include "tests/ledger/databases.hpp"

namespace holdpoint::ledger {
namespace {

using Ids = std::vector<std::string>;
class Contract : public LedgerTest {};
INSTANTIATE_TEST_SUITE_P(On, Contract, testing::Values(Engine::sqlite, Engine::postgres),
                         get_engine_name);

TEST_P(Contract, KeepsARowAndItsBlobsAcrossARestart) {
  const auto large = generate_random_bytes(3 << 20);
  const auto saved = save_row(nullptr,
                              {.id = "a",
                               .header = "header",
                               .data = std::string("\0\xff", 2),
                               .due = Time(Duration(-5)),
                               .index_entries = {{"mine", -7}},
                               .keys = {"k"},
                               .counters = {"t"}},
                              {{Slot::request, make_shared_bytes(large)},
                               {Slot::token, make_shared_bytes("")},
                               {Slot::view, make_shared_bytes("card")}});
  EXPECT_EQ(saved->version, 1);
  close_ledger();
  auto found = get_row("a", {Slot::request, Slot::token, Slot::response});
  ASSERT_TRUE(found.row);
  EXPECT_EQ(*found.row, *saved);
  ASSERT_EQ(std::ranges::count(found.blobs, nullptr), 2);
  EXPECT_TRUE(*found.get_blob(Slot::request) == large);
  EXPECT_EQ(*found.get_blob(Slot::token), "");
}

TEST_P(Contract, FindsNothingForAnIdThatIsAbsentMalformedOrOfAnotherKind) {
  save_row(nullptr, {.kind = Kind::ttl_entry, .id = "note"});
  for (const auto& id : Ids{"absent", "", "note", std::string("a\0b", 3), "\xff", "a'b"}) {
    const auto found = get_row(id);
    EXPECT_FALSE(found.row || found.corrupt) << id;
  }
  EXPECT_TRUE(find_row({.kind = Kind::ttl_entry, .id = "note"}).row);
  EXPECT_TRUE(scan_rows({.indexes = {"none"}, .after = Cursor{0, "\xff"}}).rows.empty());
}

TEST_P(Contract, DistinguishesIdsWithTheSameRowKey) {
  const std::string id(32, 'f'), other_id = id.substr(1) + '0';
  save_row(nullptr, {.id = id});
  EXPECT_FALSE(get_row(other_id).row);
  EXPECT_EQ(commit(build_insert({.id = other_id})), CommitStatus::conflict);
  const auto events = await_result<std::vector<Event>>(
      [&](auto on_complete) { get_ledger().read_events(other_id, on_complete); });
  EXPECT_TRUE(events->empty());
}

TEST_P(Contract, ReplacesAndErasesBlobs) {
  const auto first = save_row(
      nullptr, {.id = "a"},
      {{Slot::token, make_shared_bytes("old")}, {Slot::request, make_shared_bytes("body")}});
  ASSERT_EQ(
      commit({.writes =
                  {{first, *first, {{Slot::token, make_shared_bytes("new")}}, {Slot::request}}}}),
      CommitStatus::committed);
  auto found = get_row("a", {Slot::request, Slot::token});
  EXPECT_EQ(found.get_blob(Slot::request), nullptr);
  EXPECT_EQ(*found.get_blob(Slot::token), "new");
}

TEST_P(Contract, WritesNoPartOfAConflictingTransaction) {
  const auto first = save_row(nullptr, {.id = "a", .keys = {"taken"}});
  save_row(first, *first);
  const Row session{.kind = Kind::ttl_entry, .id = "session"};
  const auto old_session = save_row(nullptr, session);
  save_row(old_session, session);
  const Write valid_write{.after = Row{.id = "b", .index_entries = {{"l", 1}}, .counters = {"t"}}};
  for (const auto& conflicting_write :
       std::vector<Write>{{first, *first},
                          {first, std::nullopt},
                          {nullptr, Row{.id = "a"}},
                          {old_session, session},
                          {old_session, std::nullopt},
                          {nullptr, session},
                          {nullptr, Row{.id = "c", .keys = {"x", "taken"}}}}) {
    EXPECT_EQ(commit({.writes = {valid_write, conflicting_write}, .events = {{"b", "made"}}}),
              CommitStatus::conflict);
  }
  EXPECT_FALSE(get_row("b").row);
  EXPECT_EQ(read_counter("t"), 0);
  EXPECT_EQ(execute_sql("SELECT count(*) FROM ledger_events"), "2");
  EXPECT_EQ(execute_sql("SELECT count(*) FROM ledger_transitions"), "2");
}

TEST_P(Contract, CommitsOneOfConcurrentConflictingWritesAndAllOthers) {
  const auto first = save_row(nullptr, {.id = "a"});
  const auto replica = is_postgres() ? open_replica() : nullptr;
  std::vector<std::future<CommitResult>> updates, key_inserts, independent_inserts;
  for (int i = 0; i < 20; ++i) {
    auto* const replica_ledger = i % 2 == 0 ? replica.get() : nullptr;
    updates.push_back(start_commit({.writes = {{first, *first}}}, replica_ledger));
    key_inserts.push_back(start_commit(
        build_insert({.id = fmt::format("p{}", i), .keys = {"same"}}), replica_ledger));
    independent_inserts.push_back(
        start_commit(build_insert({.id = fmt::format("o{}", i)}), replica_ledger));
  }
  const auto count_committed = [](auto& futures) {
    return std::ranges::count_if(futures, [](auto& future) {
      const auto status = future.get().status;
      EXPECT_NE(status, CommitStatus::unavailable);
      return status == CommitStatus::committed;
    });
  };
  EXPECT_EQ(count_committed(updates), 1);
  EXPECT_EQ(count_committed(key_inserts), 1);
  EXPECT_EQ(count_committed(independent_inserts), 20);
}

TEST_P(Contract, TransfersAKeyOnlyFromItsOwner) {
  const auto older = save_row(nullptr, {.id = "a", .keys = {"k"}});
  const auto transfer_key = [&](std::string id, std::string owner_id) {
    return commit({.writes = {{.after = Row{.id = std::move(id), .keys = {"k"}},
                               .key_transfers = {{"k", std::move(owner_id)}}}}});
  };
  EXPECT_EQ(transfer_key("b", "a"), CommitStatus::committed);
  EXPECT_EQ(transfer_key("c", "a"), CommitStatus::conflict);
  save_row(older, {.id = "a"});
  const auto owner = find_row({.key = "k"}).row;
  ASSERT_TRUE(owner);
  EXPECT_EQ(owner->id, "b");
  save_row(owner, {.id = "b"});
  EXPECT_EQ(find_row({.key = "k"}).id, "");
  EXPECT_EQ(transfer_key("c", "b"), CommitStatus::committed);
}

TEST_P(Contract, RemovalLeavesOnlyTheEvents) {
  const auto row = save_row(
      nullptr, {.id = "a", .index_entries = {{"l", 1}}, .keys = {"k"}, .counters = {"t"}},
      {{Slot::view, make_shared_bytes("card")}, {Slot::token, make_shared_bytes("token")}});
  ASSERT_EQ(
      commit({.writes = {{row}}, .events = {{"a", "removed", get_ledger().get_time(), "{}"}}}),
      CommitStatus::committed);
  for (const auto* table :
       {"calls", "blobs", "unique_keys", "index_entries", "transitions WHERE length(state) > 0"}) {
    EXPECT_EQ(execute_sql(fmt::format("SELECT count(*) FROM ledger_{}", table)), "0") << table;
  }
  EXPECT_EQ(read_counter("t"), 0);
  const auto events = await_result<std::vector<Event>>(
      [&](auto on_complete) { get_ledger().read_events("a", on_complete); });
  ASSERT_EQ(events->size(), 2U);
  EXPECT_EQ(events->front().detail, R"({"by":"alice"})");
  EXPECT_EQ(events->back().type, "removed");
}

TEST_P(Contract, LimitsEventsByType) {
  save_row(nullptr, {.id = "a"});
  commit({.events = std::vector(1001, Event{"a", "retried", Time::max() - Duration(1), "{}"})});
  const auto events = await_result<std::vector<Event>>(
      [&](auto on_complete) { get_ledger().read_events("a", on_complete); });
  EXPECT_EQ(events->size(), 1001U);
  EXPECT_EQ(events->front().type, "saved");
}

TEST_P(Contract, PaginatesMergedIndexes) {
  save_row(nullptr, {.id = "d", .index_entries = {{"x", -1}}});
  // Rows of equal rank are ordered by row key.
  const std::string b(32, '2'), c(32, '1');
  save_row(nullptr, {.id = b, .index_entries = {{"x", 2}, {"y", 2}}});
  save_row(nullptr, {.id = c, .index_entries = {{"y", 2}}},
           {{Slot::view, make_shared_bytes("card")}});
  save_row(nullptr, {.id = "z", .index_entries = {{"other", 0}}});
  const auto last = save_row(nullptr, {.id = "a", .index_entries = {{"y", 9}}});
  auto first = scan_rows({.indexes = {"x", "y"}, .limit = 2, .blobs = {Slot::view}});
  ASSERT_EQ(get_ids(first), (Ids{"d", c}));
  EXPECT_EQ(*first.rows[1].get_blob(Slot::view), "card");
  const auto second = scan_rows({.indexes = {"x", "y"}, .after = first.next, .limit = 2});
  EXPECT_EQ(get_ids(second), (Ids{b, "a"}));
  EXPECT_FALSE(second.next);
  save_row(last, {.id = "a", .index_entries = {{"x", -2}}});
  EXPECT_EQ(get_ids(scan_rows({.indexes = {"x"}})), (Ids{"a", "d", b}));
  EXPECT_EQ(get_ids(scan_rows({.indexes = {"y"}})), (Ids{c, b}));
}

TEST_P(Contract, SelectiveFilterReturnsAShortPageAndACursor) {
  std::future<CommitResult> last;
  for (int i = 0; i < 2500; ++i) {
    last = start_commit(build_insert({.id = std::to_string(i), .index_entries = {{"l", i}}}));
  }
  last.wait();
  Query query{.indexes = {"l"},
              .filter = [](const Row& row) { return row.id == "7" || row.id == "2499"; }};
  const auto first = scan_rows(query);
  EXPECT_EQ(get_ids(first), Ids{"7"});
  query.after = first.next;
  const auto second = scan_rows(query);
  EXPECT_EQ(get_ids(second), Ids{"2499"});
  EXPECT_FALSE(second.next);
}

TEST_P(Contract, ScansDueRowsByKind) {
  const auto now = get_ledger().get_time();
  EXPECT_LT(std::chrono::abs(std::chrono::system_clock::now() - now), std::chrono::minutes(1));
  const auto moved = save_row(nullptr, {.id = "a", .due = now});
  save_row(nullptr, {.id = "b", .due = now - Duration(1)});
  save_row(nullptr, {.id = "later", .due = now + Duration(1)});
  save_row(nullptr, {.id = "never"});
  save_row(nullptr, {.kind = Kind::outbox, .id = "mail", .due = now});
  EXPECT_EQ(get_ids(scan_rows({.due_by = now})), (Ids{"b", "a"}));
  EXPECT_EQ(get_ids(scan_rows({.due_by = now, .kind = Kind::outbox})), Ids{"mail"});
  save_row(moved, {.id = "a"});
  EXPECT_EQ(get_ids(scan_rows({.due_by = now})), Ids{"b"});
}

TEST_P(Contract, EnforcesCounterLimitWithinABatchAndAcrossRestarts) {
  const auto first = save_row(nullptr, {.id = "first", .counters = {"t"}});
  close_ledger();
  std::vector<std::future<CommitResult>> inserts;
  for (int i = 0; i < 10; ++i) {
    auto transaction = build_insert({.id = std::to_string(i), .counters = {"t"}});
    transaction.counter_limits = {{"t", 4}};
    inserts.push_back(start_commit(transaction));
  }
  for (int i = 0; auto& insert : inserts) {
    EXPECT_EQ(insert.get().status,
              i++ < 3 ? CommitStatus::committed : CommitStatus::limit_exceeded);
  }
  save_row(first, {.id = "first"});
  EXPECT_EQ(read_counter("t"), 3);
}

TEST_P(Contract, PublishesCommitsOfEveryReplica) {
  std::vector<RowChange> received;
  std::promise<void> all_received;
  get_ledger().subscribe_to_changes([&](const ChangeBatch& change_batch) {
    received.insert(received.end(), change_batch.changes.begin(), change_batch.changes.end());
    if (received.size() == 100 && !change_batch.changes.empty()) all_received.set_value();
  });
  const auto replica = is_postgres() ? open_replica() : nullptr;
  Transaction transaction;
  for (int i = 0; i < 100; ++i)
    transaction.writes.push_back({.after = Row{.id = fmt::format("{:0128}", i)}});
  start_commit(transaction, replica.get()).wait();
  ASSERT_EQ(all_received.get_future().wait_for(std::chrono::seconds(20)),
            std::future_status::ready);
  close_ledger();
  EXPECT_EQ(received.back().id, fmt::format("{:0128}", 99));
  EXPECT_EQ(received.back().version, 1);
}

TEST_P(Contract, RefusesAWrongOrMalformedKeyAndANewerFormat) {
  const auto derived = get_ledger().derive_key("sessions");
  EXPECT_NE(derived, get_ledger().derive_key("fingerprints"));
  close_ledger();
  const auto get_open_error = [&](std::string key) {
    return Ledger::open({settings.path, settings.postgres_url, std::move(key)}).error().message;
  };
  EXPECT_EQ(get_open_error(std::string(64, 'b')),
            "wrong ledger key: this ledger was encrypted with a different key");
  EXPECT_NE(get_open_error("abc").find("64 hex digits"), std::string::npos);
  settings.key = " " + std::string(64, 'A') + "\r\n";
  EXPECT_EQ(get_ledger().derive_key("sessions"), derived);
  close_ledger();
  execute_sql(is_postgres() ? "UPDATE ledger_format SET version = 99" : "PRAGMA user_version = 99");
  EXPECT_NE(get_open_error(settings.key).find("upgrade holdpoint"), std::string::npos);
}

TEST_P(Contract, StopCompletesQueuedTransactions) {
  auto queued = start_commit(build_insert({.id = "a"}));
  close_ledger();
  EXPECT_EQ(queued.get().status, CommitStatus::committed);
}

}  // namespace
}  // namespace holdpoint::ledger
