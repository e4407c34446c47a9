#pragma once

#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ledger/postgres/values.hpp"
#include "ledger/store.hpp"

struct pg_conn;

namespace holdpoint::ledger::postgres {

// One session, opened on first use and again after any failure. Failures throw StoreFailure, with
// `in_doubt` set if the server may have executed the statement.
class Connection {
 public:
  using RowVisitor = std::function<void(const ResultTable&)>;

  // `session_setup_sql` is executed at the start of each session.
  Connection(std::string url, std::string session_setup_sql)
      : url_(std::move(url)), session_setup_sql_(std::move(session_setup_sql)) {}

  // Limits the time between bytes from the server. There is no limit by default.
  void set_timeout(Duration timeout) { timeout_ = timeout; }

  // `sql` is prepared once in each session.
  ResultTable execute_statement(std::string_view sql, const Parameters& parameters = {});
  // Visits one row at a time, in constant memory.
  void stream_rows(std::string_view sql, const Parameters& parameters, const RowVisitor& visit);
  void execute_script(const std::string& sql);

  // Reads the available input without blocking.
  void consume_input();
  // Returns the payloads of other sessions' notifications.
  std::vector<std::string> take_notifications() { return std::exchange(notifications_, {}); }
  [[nodiscard]] bool has_notifications() const { return !notifications_.empty(); }
  [[nodiscard]] int get_socket() const;

 private:
  using Session = std::shared_ptr<pg_conn>;
  void connect();
  void open_session();
  std::string query_backend_pid();
  bool is_session_shared();
  void send_statement(std::string_view sql, const Parameters& parameters);
  void read_results(const RowVisitor& visit = {});
  void wait_for_result();
  void collect_notifications();
  [[noreturn]] void close_and_throw(std::string_view message, bool in_doubt,
                                    bool timed_out = false);
  [[noreturn]] void throw_server_error(const ResultTable& error);

  std::string url_, session_setup_sql_;
  std::optional<Duration> timeout_;
  Duration extra_timeout_{};  // proportional to the size of the current statement
  Session session_;
  bool is_pooler_checked_ = false;
  std::future<Session> pending_session_;
  std::map<std::string, std::string, std::less<>> statement_names_;  // by SQL
  std::vector<std::string> notifications_;
};

}  // namespace holdpoint::ledger::postgres
