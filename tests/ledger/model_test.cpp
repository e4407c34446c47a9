#include <algorithm>
#include <map>
#include <random>

#include "tests/ledger/databases.hpp"

namespace holdpoint::ledger {
namespace {

// A naive model of the ledger's content.
struct LedgerModel {
  void apply_write(const Write& write, const RowPtr& after) {
    const std::string id = after ? after->id : write.before->id;
    const auto has_key = [](const RowPtr& row, const std::string& key) {
      return row && std::ranges::count(row->keys, key) > 0;
    };
    for (auto& [key, owner] : key_owners) {
      if (owner == id && !has_key(after, key)) owner.clear();
      if (has_key(after, key) && !has_key(write.before, key)) owner = id;
    }
    rows[id].row = after;
    for (const Slot slot : write.erase) rows[id].blobs.at(to_index(slot)) = nullptr;
    for (const auto& [slot, bytes] : write.put) rows[id].blobs.at(to_index(slot)) = bytes;
    if (after) return;
    rows.erase(id);
    *std::ranges::find(ids, id) += "+";  // the id of a removed row cannot be reused
  }

  std::vector<std::string> ids{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"};
  std::map<std::string, LookupResult> rows;
  std::map<std::string, std::string> key_owners{{"k1", ""}, {"k2", ""}, {"k3", ""}};
};

// Some rows and blobs are large, so that the row cache keeps evicting entries.
Write generate_write(LedgerModel& expected, std::mt19937& random) {
  const auto is_one_in = [&](unsigned n) { return random() % n == 0; };
  const auto generate_text = [&] {
    return std::to_string(random()).append(is_one_in(8) ? 400'000 : 0, 'x');
  };
  const std::string id = expected.ids[random() % expected.ids.size()];
  Write write{.before = expected.rows[id].row};
  if (write.before && is_one_in(8)) return write;
  write.after = Row{.id = id,
                    .header = is_one_in(4) ? generate_text() : "",
                    .data = generate_text(),
                    .has_rollback_guard = is_one_in(2)};
  for (const auto& [key, owner] : expected.key_owners) {
    if (is_one_in(2)) continue;
    write.after->keys.push_back(key);
    if (!owner.empty()) write.key_transfers.push_back({key, owner});
  }
  for (const Slot slot : all_slots) {
    if (is_one_in(4)) {
      write.put.push_back({slot, make_shared_bytes(generate_text())});
    } else if (is_one_in(4)) {
      write.erase.push_back(slot);
    }
  }
  return write;
}

class Model : public LedgerTest {
 protected:
  void expect_lookup_result(Lookup lookup, const LookupResult& expected, Slot slot) {
    lookup.blobs = {slot};
    const LookupResult result = find_row(lookup);
    ASSERT_FALSE(result.corrupt);
    ASSERT_EQ(result.row != nullptr, expected.row != nullptr);
    EXPECT_TRUE(!result.row || *result.row == *expected.row);
    ASSERT_EQ(result.get_blob(slot) != nullptr, expected.get_blob(slot) != nullptr);
    EXPECT_TRUE(result.get_blob(slot) == nullptr ||
                *result.get_blob(slot) == *expected.get_blob(slot));
  }
};
INSTANTIATE_TEST_SUITE_P(On, Model, testing::Values(Engine::sqlite, Engine::postgres),
                         get_engine_name);

TEST_P(Model, ReadsReturnTheLastCommitWithOrWithoutTheCache) {
  std::mt19937 random(1);
  LedgerModel expected;
  for (int step = 0; step < 300 && !HasFailure(); ++step) {
    SCOPED_TRACE(step);
    const Write write = generate_write(expected, random);
    const CommitResult result = start_commit({.writes = {write}}).get();
    ASSERT_EQ(result.status, CommitStatus::committed);
    expected.apply_write(write, result.rows.front());
    const Slot slot = all_slots.at(random() % all_slots.size());
    const std::string id = expected.ids[random() % expected.ids.size()];
    expect_lookup_result({.id = id}, expected.rows[id], slot);
    for (const auto& [key, owner] : expected.key_owners) {
      expect_lookup_result({.key = key}, expected.rows[owner], slot);
    }
  }
}

}  // namespace
}  // namespace holdpoint::ledger
