#include "tests/ledger/databases.hpp"

#include <fmt/format.h>
#include <libpq-fe.h>
#include <netinet/in.h>
#include <spawn.h>
#include <sqlite3.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace holdpoint::ledger {
namespace {

std::filesystem::path create_temp_directory() {
  auto name = (std::filesystem::temp_directory_path() / "holdpoint-ledger-XXXXXX").string();
  return ::mkdtemp(name.data());
}

int find_free_port() {
  const int probe = ::socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  EXPECT_EQ(::bind(probe, reinterpret_cast<sockaddr*>(&address), size), 0);
  ::getsockname(probe, reinterpret_cast<sockaddr*>(&address), &size);
  ::close(probe);
  return ntohs(address.sin_port);
}

std::string execute_on_postgres(const std::string& url, const std::string& sql) {
  const std::unique_ptr<PGconn, decltype(&PQfinish)> session(PQconnectdb(url.c_str()), PQfinish);
  const std::unique_ptr<PGresult, decltype(&PQclear)> result(PQexec(session.get(), sql.c_str()),
                                                             PQclear);
  EXPECT_STREQ(PQerrorMessage(session.get()), "") << sql;
  const int rows = PQntuples(result.get());
  return rows > 0 ? PQgetvalue(result.get(), rows - 1, 0) : "";
}

// One server for the whole program, with a schema for each test.
class Cluster {
 public:
  Cluster() {
    std::string script = "tests/ledger/postgres.sh", data_directory = directory_,
                port = std::to_string(port_);
    const std::array<char*, 4> arguments{script.data(), data_directory.data(), port.data(),
                                         nullptr};
    if (::posix_spawn(&server_, script.c_str(), nullptr, nullptr, arguments.data(), environ) != 0) {
      throw std::runtime_error("run the tests from the repository root");
    }
    for (int attempt = 0; PQping(get_url().c_str()) != PQPING_OK; ++attempt) {
      if (attempt == 3000 || ::waitpid(server_, nullptr, WNOHANG) != 0) {
        throw std::runtime_error("PostgreSQL did not start: see " + data_directory);
      }
      std::this_thread::sleep_for(Duration(20));
    }
  }
  ~Cluster() {
    ::kill(server_, SIGQUIT);
    ::waitpid(server_, nullptr, 0);
    std::filesystem::remove_all(directory_);
  }

  std::string create_schema() {
    execute_on_postgres(get_url(), fmt::format("CREATE SCHEMA test{}", ++schema_count_));
    return fmt::format("{}?options=-csearch_path%3Dtest{}", get_url(), schema_count_);
  }

 private:
  [[nodiscard]] std::string get_url() const {
    return fmt::format("postgres://holdpoint@127.0.0.1:{}/postgres", port_);
  }

  std::filesystem::path directory_ = create_temp_directory();
  int port_ = find_free_port(), schema_count_ = 0;
  pid_t server_ = 0;
};

template <class T>
T value_or_throw(Expected<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return std::move(*result);
}

}  // namespace

LedgerTest::LedgerTest() : directory(create_temp_directory()) {
  settings = {.path = directory / "holdpoint.db", .key = std::string(64, 'a')};
  if (!is_postgres()) return;
  static Cluster cluster;
  settings.postgres_url = cluster.create_schema();
}

LedgerTest::~LedgerTest() {
  close_ledger();
  std::filesystem::remove_all(directory);
}

std::unique_ptr<Ledger> LedgerTest::open_replica() {
  return value_or_throw(Ledger::open(settings));
}

Ledger& LedgerTest::get_ledger() {
  if (!ledger_) ledger_ = open_replica();
  return *ledger_;
}

std::string LedgerTest::execute_sql(const std::string& sql) {
  if (is_postgres()) return execute_on_postgres(settings.postgres_url, sql);
  sqlite3* connection = nullptr;
  sqlite3_open(settings.path.c_str(), &connection);
  const std::unique_ptr<sqlite3, decltype(&sqlite3_close)> database(connection, sqlite3_close);
  sqlite3_busy_timeout(connection, 5000);
  std::string last_value;
  const auto store_value = [](void* output, int, char** values, char**) {
    *static_cast<std::string*>(output) = values[0] != nullptr ? values[0] : "";
    return 0;
  };
  EXPECT_EQ(sqlite3_exec(connection, sql.c_str(), store_value, &last_value, nullptr), SQLITE_OK)
      << sqlite3_errmsg(connection);
  return last_value;
}

std::future<CommitResult> LedgerTest::start_commit(Transaction transaction,
                                                   Ledger* replica_ledger) {
  auto promise = std::make_shared<std::promise<CommitResult>>();
  (replica_ledger != nullptr ? *replica_ledger : get_ledger())
      .commit_transaction(std::move(transaction), [promise](CommitResult result) {
        promise->set_value(std::move(result));
      });
  return promise->get_future();
}

RowPtr LedgerTest::save_row(const RowPtr& before, Row after, std::vector<Blob> blobs) {
  Event event{after.id, "saved", get_ledger().get_time(), R"({"by":"alice"})"};
  const auto result =
      start_commit({.writes = {{before, std::move(after), std::move(blobs)}}, .events = {event}})
          .get();
  if (result.status == CommitStatus::committed) return result.rows.at(0);
  throw std::runtime_error("not committed: " + get_ledger().get_health().error_message);
}

LookupResult LedgerTest::find_row(Lookup lookup, Ledger* replica_ledger) {
  auto& target = replica_ledger != nullptr ? *replica_ledger : get_ledger();
  return value_or_throw(await_result<std::vector<LookupResult>>(
                            [&](auto on_complete) { target.read_rows({lookup}, on_complete); }))
      .at(0);
}

LookupResult LedgerTest::get_row(std::string id, std::vector<Slot> blobs) {
  return find_row({.id = std::move(id), .blobs = std::move(blobs)});
}

Page LedgerTest::scan_rows(Query query) {
  return value_or_throw(
      await_result<Page>([&](auto on_complete) { get_ledger().scan_index(query, on_complete); }));
}

std::int64_t LedgerTest::read_counter(std::string counter) {
  return value_or_throw(await_result<std::int64_t>(
      [&](auto on_complete) { get_ledger().read_counter(counter, on_complete); }));
}

std::string get_engine_name(const testing::TestParamInfo<Engine>& info) {
  return info.param == Engine::sqlite ? "SQLite" : "PostgreSQL";
}

std::vector<std::string> get_ids(const Page& page) {
  std::vector<std::string> ids;
  ids.reserve(page.rows.size());
  for (const auto& found : page.rows) ids.push_back(found.row->id);
  return ids;
}

Transaction build_insert(Row row) { return {.writes = {{.after = std::move(row)}}}; }

}  // namespace holdpoint::ledger
