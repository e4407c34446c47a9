#pragma once

#include <gtest/gtest.h>

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "ledger/ledger.hpp"

namespace holdpoint::ledger {

enum class Engine : std::uint8_t { sqlite, postgres };

// An empty ledger on either engine, with blocking wrappers for its operations.
class LedgerTest : public testing::TestWithParam<Engine> {
 protected:
  LedgerTest();
  ~LedgerTest() override;

  [[nodiscard]] bool is_postgres() const { return GetParam() == Engine::postgres; }
  std::unique_ptr<Ledger> open_replica();
  Ledger& get_ledger();
  void close_ledger() { ledger_.reset(); }
  // Executes `sql` on a separate connection, and returns the first column of the last row.
  std::string execute_sql(const std::string& sql);

  std::future<CommitResult> start_commit(Transaction transaction, Ledger* replica_ledger = nullptr);
  CommitStatus commit(Transaction transaction) {
    return start_commit(std::move(transaction)).get().status;
  }
  // Commits one row together with an event.
  RowPtr save_row(const RowPtr& before, Row after, std::vector<Blob> blobs = {});
  LookupResult find_row(Lookup lookup, Ledger* replica_ledger = nullptr);
  LookupResult get_row(std::string id, std::vector<Slot> blobs = {});
  Page scan_rows(Query query);
  std::int64_t read_counter(std::string counter);

  Settings settings;
  std::filesystem::path directory;

 private:
  std::unique_ptr<Ledger> ledger_;
};

std::string get_engine_name(const testing::TestParamInfo<Engine>& info);
std::vector<std::string> get_ids(const Page& page);
Transaction build_insert(Row row);

template <class T, class Request>
Expected<T> await_result(Request request) {
  auto promise = std::make_shared<std::promise<Expected<T>>>();
  request([promise](Expected<T> result) { promise->set_value(std::move(result)); });
  return promise->get_future().get();
}

}  // namespace holdpoint::ledger
