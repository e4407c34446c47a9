#include <fmt/format.h>

#include "ledger/audit.hpp"
#include "ledger/maintenance.hpp"
#include "tests/ledger/databases.hpp"

namespace holdpoint::ledger {
namespace {

// Modifies the database with SQL, without the ledger key.
class Tamper : public LedgerTest {
 protected:
  // Creates rows a and b with two versions each, which are events 1 to 4 of chain 1.
  void SetUp() override {
    for (const std::string id : {"a", "b"}) {
      Row row{.id = id, .header = "header", .keys = {"key " + id}, .has_rollback_guard = true};
      const auto first = save_row(nullptr, row,
                                  {{Slot::request, make_shared_bytes("request " + id)},
                                   {Slot::view, make_shared_bytes("view")},
                                   {Slot::token, make_shared_bytes("token")}});
      row.due = Time();
      row.index_entries = {{"index " + id, 1}};
      save_row(first, row);
    }
  }

  // Replaces {a} and {b} with the keys of those rows.
  static std::string insert_row_keys(const std::string& sql) {
    return fmt::format(fmt::runtime(sql), fmt::arg("a", to_row_key("a")),
                       fmt::arg("b", to_row_key("b")));
  }

  // Runs `check` after `sql`, which can read the table `original`, and then restores `table`.
  void check_with_edit(const std::string& table, const std::string& sql,
                       const std::function<void()>& check) {
    SCOPED_TRACE(sql);
    execute_sql(
        fmt::format("CREATE TABLE original AS SELECT * FROM {}; {}", table, insert_row_keys(sql)));
    check();
    execute_sql(fmt::format(
        "DELETE FROM {0}; INSERT INTO {0} SELECT * FROM original; DROP TABLE original", table));
  }

  std::string get_first_finding(const std::vector<ChainHead>& saved_heads = {}) {
    const auto result = verify_ledger(settings, saved_heads);
    if (!result) return result.error().message;
    return result->findings.empty() ? "intact" : result->findings.front().message;
  }
};
INSTANTIATE_TEST_SUITE_P(On, Tamper, testing::Values(Engine::sqlite, Engine::postgres),
                         get_engine_name);

TEST_P(Tamper, EditedRowOrBlobIsCorrupt) {
  const std::pair<const char*, const char*> edits[] = {
      {"ledger_transitions", "state = ''"},
      {"ledger_transitions", "state = substr(state, 1, 40)"},
      {"ledger_transitions", "state = event"},
      {"ledger_transitions",
       "state = (SELECT state FROM original WHERE row_key = {a} AND version = 1)"},
      {"ledger_transitions",
       "state = (SELECT state FROM original WHERE row_key = {b} AND version = 2)"},
      {"ledger_calls", "header = ''"},
      {"ledger_calls", "header = (SELECT header FROM original WHERE row_key = {b})"},
      {"ledger_calls", "request = (SELECT request FROM original WHERE row_key = {b})"},
      {"ledger_calls", "request = view"},
      {"ledger_blobs",
       "ciphertext = (SELECT ciphertext FROM original o"
       " WHERE o.row_key = {b} AND o.slot = ledger_blobs.slot)"}};
  for (const auto& [table, assignment] : edits) {
    const auto sql = fmt::format("UPDATE {} SET {} WHERE row_key = {{a}}", table, assignment);
    check_with_edit(table, sql, [&] {
      const auto result = get_row("a", {Slot::request});
      EXPECT_TRUE(result.corrupt && !result.row && result.blobs == Blobs());
      EXPECT_EQ(get_ids(scan_rows({.due_by = Time(), .limit = 1, .blobs = {Slot::request}})),
                std::vector<std::string>{"b"});
      EXPECT_EQ(get_first_finding(), "row a was edited");
    });
  }
  EXPECT_EQ(get_first_finding(), "intact");
}

TEST_P(Tamper, EditedMutableRowIsCorrupt) {
  save_row(nullptr, {.kind = Kind::ttl_entry, .id = "session"});
  for (const std::string assignment : {"version = 2", "state = substr(state, 2)", "id = 'other'"}) {
    check_with_edit("ledger_mutable_rows", "UPDATE ledger_mutable_rows SET " + assignment, [&] {
      EXPECT_TRUE(find_row({.kind = Kind::ttl_entry, .id = "session"}).corrupt);
      EXPECT_TRUE(get_first_finding().ends_with(" was edited"));
    });
  }
}

TEST_P(Tamper, DeletedRowIsReportedUnlessItHasARemovalEvent) {
  commit({.writes = {{get_row("a").row}}, .events = {{"a", "removed", Time(), "{}"}}});
  EXPECT_EQ(get_first_finding(), "intact");
  execute_sql("DELETE FROM ledger_calls");
  EXPECT_EQ(get_first_finding(), "row b was deleted");
}

TEST_P(Tamper, DeletingTransitionsCannotUndoAClearedGuardOrANewHeader) {
  save_row(get_row("a").row, {.id = "a", .header = "header"});
  save_row(get_row("b").row, {.id = "b", .header = "new header", .has_rollback_guard = true});
  execute_sql("DELETE FROM ledger_transitions WHERE version = 3");
  EXPECT_TRUE(get_row("a").corrupt);
  EXPECT_TRUE(get_row("b").corrupt);
  EXPECT_EQ(get_first_finding(),
            "chain 1, event 5: removed: the chain is truncated, and its head is at event 6");
}

TEST_P(Tamper, OlderCopiesOfEverythingButTransitionsDoNotRollARowBack) {
  const auto approved = get_row("a").row;
  execute_sql(
      "CREATE TABLE old_calls AS SELECT * FROM ledger_calls;"
      "CREATE TABLE old_blobs AS SELECT * FROM ledger_blobs");
  save_row(approved, {.id = "a", .header = "header"});
  commit({.writes = {{get_row("b").row}}, .events = {{"b", "removed", Time(), "{}"}}});
  execute_sql(
      "DELETE FROM ledger_calls; INSERT INTO ledger_calls SELECT * FROM old_calls;"
      "DELETE FROM ledger_blobs; INSERT INTO ledger_blobs SELECT * FROM old_blobs");
  EXPECT_EQ(get_row("a").row->version, 3);
  EXPECT_EQ(commit({.writes = {{approved, *approved}}}), CommitStatus::conflict);
  EXPECT_TRUE(get_row("b").corrupt);
}

TEST_P(Tamper, EventCannotBeMovedOutOfItsTransition) {
  execute_sql(
      "INSERT INTO ledger_events SELECT 'b', version, chain, position, type, at, event"
      " FROM ledger_transitions WHERE position = 4;"
      "DELETE FROM ledger_transitions WHERE position = 4");
  EXPECT_EQ(get_first_finding(), "chain 1, event 4: edited");
}

TEST_P(Tamper, EditedIndexReturnsNoOtherRow) {
  execute_sql(insert_row_keys(
      "UPDATE ledger_unique_keys SET row_key = {b}; UPDATE ledger_index_entries SET row_key = {b},"
      " rank = 1 WHERE row_key = {a}"));
  const auto result = find_row({.key = "key a"});
  EXPECT_TRUE(result.corrupt && !result.row);
  EXPECT_TRUE(scan_rows({.indexes = {"index a"}}).rows.empty());
  execute_sql("DELETE FROM ledger_calls WHERE id = 'b'");
  const KeyTransfer transfer{"key b", find_row({.key = "key b"}).id};
  EXPECT_EQ(commit({.writes = {{.after = Row{.id = "c", .keys = {"key b"}},
                                .key_transfers = {transfer}}}}),
            CommitStatus::committed);
}

TEST_P(Tamper, VerifyReportsTheFirstChangedEvent) {
  const std::pair<std::string, std::string> edits[] = {
      {"SET type = 'x' WHERE position >= 2", "event 2: edited"},
      {"SET at = at + 1 WHERE position = 3", "event 3: edited"},
      {"SET row_key = 7 WHERE position = 1", "event 1: edited"},
      {"SET version = 0 WHERE position = 4", "event 4: edited"},
      {"SET event = substr(event, 2) WHERE position = 2", "event 2: edited"},
      {"SET position = 0 WHERE position IN (1, 3)", "event 1: removed"},
      {"SET position = 5 - position WHERE position IN (2, 3)",
       "event 2: reordered: position 2 contains event 3 of chain 1"},
      {"SET position = 0 WHERE position > 2",
       "event 3: removed: the chain is truncated, and its head is at event 4"}};
  for (const auto& [clause, expected] : edits) {
    check_with_edit("ledger_transitions", "UPDATE ledger_transitions " + clause,
                    [&] { EXPECT_EQ(get_first_finding(), "chain 1, " + expected); });
  }
  check_with_edit("ledger_chains", "DELETE FROM ledger_chains",
                  [&] { EXPECT_EQ(get_first_finding(), "chain 1: its head was removed"); });
  check_with_edit("ledger_chains", "UPDATE ledger_chains SET ciphertext = ''",
                  [&] { EXPECT_EQ(get_first_finding(), "chain 1: its head was edited"); });
  commit({.events = {{"", "reloaded", Time(), "{}"}}});
  execute_sql("INSERT INTO ledger_events SELECT * FROM ledger_events");
  EXPECT_EQ(get_first_finding(), "chain 1, event 5: stored twice");
}

TEST_P(Tamper, SavedHeadAndRunningLedgerDetectAConsistentRollback) {
  const Transaction reload{.events = {{"", "reloaded", Time(), "{}"}}};
  execute_sql("CREATE TABLE old_chains AS SELECT * FROM ledger_chains");
  commit(reload);
  const auto saved_heads = verify_ledger(settings)->heads;
  commit(reload);
  EXPECT_EQ(get_first_finding(saved_heads), "intact");
  execute_sql(
      "DELETE FROM ledger_events; DELETE FROM ledger_chains;"
      "INSERT INTO ledger_chains SELECT * FROM old_chains");
  EXPECT_EQ(commit(reload), CommitStatus::committed);
  EXPECT_NE(get_ledger().get_restore_time(), Time());
  EXPECT_EQ(get_first_finding(), "intact");
  EXPECT_EQ(get_first_finding(saved_heads),
            "chain 1, event 5: removed: the chain is truncated, and the saved head is at event 5");
  EXPECT_EQ(get_first_finding({{1, 2, "another link"}}),
            "chain 1, event 2: its link does not match the saved head");
}

TEST_P(Tamper, DeletedChainIsReported) {
  close_ledger();
  save_row(nullptr, {.id = "c"});
  execute_sql(
      "DELETE FROM ledger_transitions WHERE chain = 1; DELETE FROM ledger_chains WHERE number = 1");
  EXPECT_EQ(get_first_finding(), "chain 1: its head was removed");
}

TEST_P(Tamper, RotationKeepsAllDataAndInvalidatesTheOldKey) {
  save_row(nullptr, {.kind = Kind::ttl_entry, .id = "session"});
  const auto derived_key = get_ledger().derive_key("sessions");
  const auto saved_heads = verify_ledger(settings)->heads;
  execute_sql("CREATE TABLE old_calls AS SELECT * FROM ledger_calls");
  const std::string new_key(64, 'b');
  if (!is_postgres()) {
    EXPECT_TRUE(rotate_key(settings, new_key).error().message.contains("in use by another"));
    close_ledger();
  }
  EXPECT_EQ(rotate_key(settings, settings.key).error().message,
            "the new key equals the current key");
  ASSERT_TRUE(rotate_key(settings, new_key));
  if (is_postgres()) {
    EXPECT_EQ(commit(build_insert({.id = "late"})), CommitStatus::unavailable);
    EXPECT_EQ(get_ledger().get_health().error_message,
              "the ledger's key has changed: restart with the new key");
    close_ledger();
  }
  EXPECT_FALSE(Ledger::open(settings));
  settings.key = new_key;
  EXPECT_EQ(get_first_finding(saved_heads), "intact");
  EXPECT_EQ(get_ledger().derive_key("sessions"), derived_key);
  EXPECT_EQ(get_ledger().get_restore_time(), Time());
  EXPECT_EQ(*find_row({.key = "key a", .blobs = {Slot::request}}).get_blob(Slot::request),
            "request a");
  execute_sql("DELETE FROM ledger_calls; INSERT INTO ledger_calls SELECT * FROM old_calls");
  EXPECT_TRUE(get_row("a").corrupt);
}

}  // namespace
}  // namespace holdpoint::ledger
