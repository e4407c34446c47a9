#include <algorithm>
#include <mutex>
#include <thread>

#include "ledger/audit.hpp"
#include "tests/ledger/databases.hpp"

namespace holdpoint::ledger {
namespace {

class Replicas : public LedgerTest {};
INSTANTIATE_TEST_SUITE_P(On, Replicas, testing::Values(Engine::postgres), get_engine_name);

TEST_P(Replicas, StartConcurrentlyOnAnEmptyDatabase) {
  std::vector<std::future<std::unique_ptr<Ledger>>> starts(6);
  for (auto& start : starts) start = std::async(std::launch::async, [&] { return open_replica(); });
  for (auto& started : starts)
    EXPECT_EQ(started.get()->derive_key("x"), get_ledger().derive_key("x"));
  EXPECT_TRUE(verify_ledger(settings)->findings.empty());
}

TEST_P(Replicas, CommitWithoutNotificationIsReportedAsAGap) {
  std::promise<void> gap;
  std::once_flag once;
  const auto replica = open_replica();
  get_ledger().subscribe_to_changes([&](const ChangeBatch& change_batch) {
    if (change_batch.has_gap) std::call_once(once, [&] { gap.set_value(); });
  });
  execute_sql("UPDATE ledger_chains SET batch_sequence = batch_sequence + 1 WHERE number = 1");
  EXPECT_EQ(gap.get_future().wait_for(std::chrono::seconds(20)), std::future_status::ready);
  close_ledger();
}

TEST_P(Replicas, CommitThatExceedsTheTimeoutIsResolvedByItsResult) {
  get_ledger();
  execute_sql(
      "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS"
      " 'BEGIN PERFORM pg_sleep(2); RETURN NEW; END';"
      "CREATE TRIGGER slow BEFORE INSERT ON ledger_calls FOR EACH ROW EXECUTE FUNCTION slow()");
  auto claim = build_insert({.id = "a"});
  claim.await_resolution = true;
  EXPECT_EQ(commit(claim), CommitStatus::committed);
  EXPECT_TRUE(get_row("a").row);
}

TEST_P(Replicas, RowCacheIsUsedOnlyWhileNoOtherSessionWrites) {
  const auto first = save_row(nullptr, {.id = "a"});
  get_row("a");
  const auto second = save_row(first, *first);
  EXPECT_EQ(get_row("a").row, second);  // the same object, not a decrypted copy
  const auto replica = open_replica();
  start_commit({.writes = {{second, *second}}}, replica.get()).wait();
  EXPECT_EQ(get_row("a").row->version, 3);
}

TEST_P(Replicas, NotificationsResumeWhenASecondReplicaCommits) {
  get_ledger();
  std::this_thread::sleep_for(std::chrono::seconds(5));  // long enough to stop notifying
  save_row(nullptr, {.id = "a"});
  std::promise<void> received;
  const auto replica = open_replica();
  replica->subscribe_to_changes([&](const ChangeBatch& batch) {
    if (std::ranges::contains(batch.changes, "c", &RowChange::id)) received.set_value();
  });
  start_commit(build_insert({.id = "b"}), replica.get()).wait();
  EXPECT_TRUE(await_result<std::int64_t>([&](auto on_complete) {
    replica->read_counter("", on_complete);  // follows the notification of "b"
  }));
  get_row("b");
  save_row(nullptr, {.id = "c"});
  EXPECT_EQ(received.get_future().wait_for(std::chrono::seconds(20)), std::future_status::ready);
}

TEST_P(Replicas, ReloadedTablesAreOneRestoreForAllReplicas) {
  const auto stale = save_row(nullptr, {.id = "a"});
  // A dump reinserts every row.
  execute_sql("DELETE FROM ledger_format; INSERT INTO ledger_format VALUES (2)");
  const Time restore_time = open_replica()->get_restore_time();
  EXPECT_NE(restore_time, Time());
  EXPECT_EQ(commit({.writes = {{stale, *stale}}}), CommitStatus::conflict);
  EXPECT_EQ(get_ledger().get_restore_time(), restore_time);
  EXPECT_EQ(save_row(get_row("a").row, *stale)->version, 2);
  EXPECT_EQ(open_replica()->get_restore_time(), restore_time);
}

TEST_P(Replicas, ErrorMessagesOmitThePassword) {
  for (const auto* url : {"postgres://me:hunter2@[bad/db", "postgres://me:hunter2%zz@127.0.0.1/db",
                          "postgres//me:hunter2@127.0.0.1/db"}) {
    const auto message = Ledger::open({.postgres_url = url, .key = settings.key}).error().message;
    EXPECT_NE(message.find("malformed"), std::string::npos) << message;
    EXPECT_EQ(message.find("hunter2"), std::string::npos) << message;
  }
}

}  // namespace
}  // namespace holdpoint::ledger
