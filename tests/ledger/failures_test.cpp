#include <gtest/gtest.h>

#include "tests/ledger/databases.hpp"
#include "tests/ledger/simulated_store.hpp"

namespace holdpoint::ledger {
namespace {

using InjectedFailure = SimulatedDatabase::InjectedFailure;

class Failures : public testing::Test {
 protected:
  void insert_row(std::string id, bool await_resolution) {
    auto transaction = build_insert({.id = id});
    transaction.await_resolution = await_resolution;
    ledger->commit_transaction(transaction, [this, id](const CommitResult& result) {
      EXPECT_TRUE(statuses.emplace(id, result.status).second) << "completed twice";
    });
  }
  void advance_time() {
    database.current_time += std::chrono::seconds(1);
    while (ledger->run_once()) {
    }
  }
  std::size_t count_stored_rows() { return database.store->scan_row_keys(INT64_MIN, 100).size(); }

  SimulatedDatabase database;
  std::unique_ptr<Ledger> ledger =
      *Ledger::open_without_thread(database.connect(), std::string(32, 'k'));
  std::map<std::string, CommitStatus> statuses;
};

TEST_F(Failures, ConcurrentTransactionsShareACommit) {
  for (const auto* id : {"a", "b", "c"}) insert_row(id, false);
  advance_time();
  EXPECT_EQ(ledger->get_health().commit_count, 1U);
  EXPECT_EQ(ledger->get_health().transaction_count, 3U);
}

TEST_F(Failures, SmallTransactionOvertakesABacklogOfLargeOnes) {
  for (int i = 0; i < 20; ++i) {
    ledger->commit_transaction(
        build_insert({.id = std::to_string(i), .data = std::string(600'000, 'x')}), {});
  }
  insert_row("small", false);
  ledger->run_once();
  EXPECT_EQ(statuses.at("small"), CommitStatus::committed);
  EXPECT_EQ(count_stored_rows(), 3U);
  advance_time();
  EXPECT_EQ(count_stored_rows(), 21U);
}

TEST_F(Failures, ConcurrentReadsOfABlobShareOneCopy) {
  auto transaction = build_insert({.id = "a"});
  transaction.writes.front().put = {
      {Slot::response, std::make_shared<const std::string>(100'000, 'x')}};
  ledger->commit_transaction(transaction, {});
  advance_time();
  std::vector<SharedBytes> blobs;
  for (const auto* id : {"a", "missing", "a"}) {
    ledger->read_rows({{.id = id, .blobs = {Slot::response}}}, [&](const auto& results) {
      blobs.push_back(results->front().blobs.at(to_index(Slot::response)));
    });
  }
  advance_time();
  ASSERT_TRUE(blobs.at(0));
  EXPECT_EQ(blobs, (std::vector<SharedBytes>{blobs.at(0), nullptr, blobs.at(0)}));
}

// Throws std::bad_alloc from every fetch, and from every commit: after it if `should_commit`.
struct OutOfMemoryStore : SimulatedStore {
  using SimulatedStore::SimulatedStore;
  CommitConflicts commit_batch(const Batch& batch) override {
    if (should_commit) SimulatedStore::commit_batch(batch);
    throw std::bad_alloc();
  }
  std::vector<StoredRow> fetch_rows(std::span<const FetchRequest>) override {
    throw std::bad_alloc();
  }
  bool should_commit = false;
};

TEST_F(Failures, FailedAllocationFailsOnlyItsOperation) {
  auto store = std::make_unique<OutOfMemoryStore>(database);
  bool& should_commit = store->should_commit;
  ledger = *Ledger::open_without_thread(std::move(store), std::string(32, 'k'));
  bool has_read_error = false;
  ledger->read_rows({{.id = "a"}}, [&](const auto& results) { has_read_error = !results; });
  insert_row("a", true);
  advance_time();
  should_commit = true;
  insert_row("b", true);
  advance_time();
  EXPECT_TRUE(has_read_error);
  EXPECT_EQ(statuses, (std::map<std::string, CommitStatus>{{"a", CommitStatus::unavailable},
                                                           {"b", CommitStatus::committed}}));
  EXPECT_EQ(count_stored_rows(), 1U);
  EXPECT_TRUE(ledger->is_available());
}

TEST_F(Failures, LostCommitResponseIsResolvedByFencing) {
  const std::pair<InjectedFailure, CommitStatus> cases[] = {
      {InjectedFailure::response_lost, CommitStatus::committed},
      {InjectedFailure::request_lost, CommitStatus::unavailable},
      {InjectedFailure::refused, CommitStatus::unavailable},
      {InjectedFailure::delayed, CommitStatus::unavailable},
      {InjectedFailure::none, CommitStatus::committed}};
  for (const auto& [failure, expected_status] : cases) {
    const auto id = std::to_string(static_cast<int>(failure));
    database.injected_failures = {failure};
    insert_row(id, false);
    advance_time();
    database.deliver_delayed();
    EXPECT_EQ(statuses.at(id), expected_status) << id;
  }
  EXPECT_EQ(count_stored_rows(), 2U);
  EXPECT_EQ(database.store->read_chains().size(), 1U);
  EXPECT_EQ(ledger->get_restore_time(), Time());
}

TEST_F(Failures, OnlyAwaitResolutionWaitsForAnInDoubtCommit) {
  std::size_t change_count = 0;
  ledger->subscribe_to_changes(
      [&](const ChangeBatch& change_batch) { change_count += change_batch.changes.size(); });
  database.injected_failures = {InjectedFailure::response_lost};
  database.failures_time_out = true;
  insert_row("claim", true);
  insert_row("ticket", false);
  ledger->run_once();
  database.is_unavailable = true;
  insert_row("later", true);
  advance_time();
  EXPECT_EQ(statuses, (std::map<std::string, CommitStatus>{{"ticket", CommitStatus::unavailable},
                                                           {"later", CommitStatus::unavailable}}));
  EXPECT_FALSE(ledger->get_health().available);
  database.is_unavailable = false;
  advance_time();
  EXPECT_EQ(statuses.at("claim"), CommitStatus::committed);
  EXPECT_EQ(change_count, 2U);
  EXPECT_TRUE(ledger->get_health().available);
}

TEST_F(Failures, CachedCounterDoesNotHideAnotherReplicasRows) {
  const auto replica = *Ledger::open_without_thread(database.connect(), std::string(32, 'k'));
  int id = 0;
  const auto insert_rows = [&](Ledger& target, int row_count) {
    int committed_count = 0;
    for (int i = 0; i < row_count; ++i) {
      auto transaction = build_insert({.id = std::to_string(++id), .counters = {"pending"}});
      transaction.counter_limits = {{"pending", 400}};
      target.commit_transaction(transaction, [&](const CommitResult& result) {
        committed_count += result.status == CommitStatus::committed ? 1 : 0;
      });
      if (i % 10 == 9) target.run_once();
    }
    return committed_count;
  };
  EXPECT_EQ(insert_rows(*ledger, 20), 20);
  EXPECT_EQ(insert_rows(*replica, 400), 380);
  EXPECT_EQ(insert_rows(*ledger, 10), 0);
}

TEST_F(Failures, RestoreRejectsWritesOfRowsReadBeforeIt) {
  RowPtr row;
  bool has_gap = false;
  const auto write_row = [&](RowPtr before) {
    CommitStatus status{};
    ledger->commit_transaction({.writes = {{std::move(before), Row{.id = "a"}}}},
                               [&](CommitResult result) {
                                 status = result.status;
                                 if (status == CommitStatus::committed) row = result.rows.front();
                               });
    advance_time();
    return status;
  };
  write_row(nullptr);
  const auto backup = database.create_backup();
  write_row(row);
  ledger->subscribe_to_changes([&](const ChangeBatch& batch) { has_gap |= batch.has_gap; });
  database.restore_backup(backup);
  EXPECT_EQ(write_row(row), CommitStatus::conflict);
  EXPECT_EQ(ledger->get_restore_time(), database.current_time);
  EXPECT_TRUE(has_gap);
  ledger->read_rows({{.id = "a"}}, [&](const auto& results) { row = results->front().row; });
  advance_time();
  EXPECT_EQ(row->version, 1);
  EXPECT_EQ(write_row(row), CommitStatus::committed);
}

}  // namespace
}  // namespace holdpoint::ledger
