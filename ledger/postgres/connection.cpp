#include "ledger/postgres/connection.hpp"

#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>

#include <array>
#include <thread>

#include "ledger/postgres/store.hpp"
#include "policy/base/ascii.hpp"

namespace holdpoint::ledger::postgres {
namespace {

constexpr std::size_t min_bytes_per_ms = 4096;
constexpr std::string_view pooler_error =
    "the URL leads to a pooler in transaction or statement mode, which loses LISTEN, prepared "
    "statements and session settings; connect directly, or set pool_mode = session";

// libpq's error message for a malformed URL would include the password.
bool is_well_formed(const std::string& url) {
  auto* const options = PQconninfoParse(url.c_str(), nullptr);
  PQconninfoFree(options);
  return options != nullptr;
}

// `function` is PQconnectdbParams or PQpingParams.
auto call_with_parameters(auto function, const std::string& url) {
  // Parameters in the URL override the defaults that precede "dbname".
  const std::array<const char*, 7> names{"connect_timeout",
                                         "target_session_attrs",
                                         "fallback_application_name",
                                         "keepalives_idle",
                                         "tcp_user_timeout",
                                         "dbname",
                                         nullptr};
  const std::array<const char*, 7> values{"5",     "read-write", "holdpoint", "30",
                                          "30000", url.c_str(),  nullptr};
  return function(names.data(), values.data(), 1);
}

std::shared_ptr<PGconn> connect_blocking(const std::string& url) {
  return {call_with_parameters(PQconnectdbParams, url), PQfinish};
}

std::string_view get_error_field(const ResultTable& error, int field) {
  const char* const text = PQresultErrorField(error.get(), field);
  return text != nullptr ? text : "";
}

}  // namespace

bool is_server_down(const std::string& url) {
  if (!is_well_formed(url)) return false;  // a configuration error, which connect() reports
  const PGPing status = call_with_parameters(PQpingParams, url);
  return status == PQPING_NO_RESPONSE || status == PQPING_REJECT;
}

void Connection::close_and_throw(std::string_view message, bool in_doubt, bool timed_out) {
  StoreFailure failure("PostgreSQL: " + std::string(ascii::split_once(message, '\n').first));
  failure.in_doubt = in_doubt;
  failure.timed_out = timed_out;
  session_.reset();
  throw StoreFailure(failure);
}

void Connection::throw_server_error(const ResultTable& error) {
  // ERROR means that the transaction was rolled back. After FATAL the result is unknown.
  const bool rolled_back = get_error_field(error, PG_DIAG_SEVERITY_NONLOCALIZED) == "ERROR";
  const auto state = get_error_field(error, PG_DIAG_SQLSTATE);
  // A prepared statement is duplicate or missing only if the server session has changed.
  if (state == "42P05" || state == "26000") close_and_throw(pooler_error, !rolled_back);
  const bool lock_timed_out = state == "55P03";
  const auto message = get_error_field(error, PG_DIAG_MESSAGE_PRIMARY);
  close_and_throw(message.empty() ? PQresultErrorMessage(error.get()) : message, !rolled_back,
                  lock_timed_out);
}

// libpq blocks on DNS, and only its blocking call tries a URL's next host after a timeout. So
// another thread connects, and continues after this thread's timeout has expired.
void Connection::open_session() {
  if (!is_well_formed(url_)) {
    close_and_throw("the URL is malformed: expected postgres://user:password@host/database", false);
  }
  if (!pending_session_.valid()) {
    std::packaged_task<Session()> task([url = url_] { return connect_blocking(url); });
    pending_session_ = task.get_future();
    std::thread(std::move(task)).detach();
  }
  if (timeout_ && pending_session_.wait_for(*timeout_) != std::future_status::ready) {
    close_and_throw(fmt::format("connection timed out after {} ms", timeout_->count()), false,
                    true);
  }
  session_ = pending_session_.get();
  statement_names_.clear();
  if (PQstatus(session_.get()) != CONNECTION_OK)
    close_and_throw(PQerrorMessage(session_.get()), false);
  PQsetnonblocking(session_.get(), 1);
  PQsetNoticeReceiver(session_.get(), [](void*, const PGresult*) {}, nullptr);
}

std::string Connection::query_backend_pid() {
  if (PQsendQuery(session_.get(), "SELECT pg_backend_pid()") == 0) {
    close_and_throw(PQerrorMessage(session_.get()), false);
  }
  std::string pid;
  read_results([&](const ResultTable& result) { pid = result.get_bytes(0, 0); });
  return pid;
}

// A pooler in transaction mode either rotates its server sessions, or gives the most recently used
// one to the next client.
bool Connection::is_session_shared() {
  const std::string pid = query_backend_pid();
  if (pid == std::to_string(PQbackendPID(session_.get()))) return false;  // no pooler
  if (query_backend_pid() != pid) return true;
  Connection second(url_, "");
  second.set_timeout(std::chrono::seconds(1));
  try {
    second.open_session();
    return second.query_backend_pid() == pid;
  } catch (const StoreFailure&) {
    return false;  // a full pool in session mode
  }
}

void Connection::connect() {
  if (session_) return;
  open_session();
  if (!is_pooler_checked_ && is_session_shared()) close_and_throw(pooler_error, false);
  is_pooler_checked_ = true;
  if (PQsendQuery(session_.get(), session_setup_sql_.c_str()) == 0) {
    close_and_throw(PQerrorMessage(session_.get()), false);
  }
  read_results();
}

int Connection::get_socket() const { return session_ ? PQsocket(session_.get()) : -1; }

void Connection::consume_input() {
  if (!session_) return;
  if (PQconsumeInput(session_.get()) == 0) close_and_throw(PQerrorMessage(session_.get()), true);
  collect_notifications();
}

void Connection::collect_notifications() {
  while (PGnotify* const next = PQnotifies(session_.get())) {
    const std::unique_ptr<PGnotify, decltype(&PQfreemem)> notification(next, PQfreemem);
    if (notification->be_pid != PQbackendPID(session_.get()))
      notifications_.emplace_back(notification->extra);
  }
}

void Connection::wait_for_result() {
  for (;;) {
    const int flush_result = PQflush(session_.get());
    if (flush_result < 0) close_and_throw(PQerrorMessage(session_.get()), true);
    if (flush_result == 0 && PQisBusy(session_.get()) == 0) return;
    pollfd descriptor{get_socket(),
                      static_cast<short>(flush_result > 0 ? POLLIN | POLLOUT : POLLIN), 0};
    // A busy session receives no notifications, so any input is progress of this statement.
    const int timeout_ms = timeout_ ? static_cast<int>((*timeout_ + extra_timeout_).count()) : -1;
    if (::poll(&descriptor, 1, timeout_ms) == 0)
      close_and_throw(fmt::format("statement timed out after {} ms", timeout_ms), true, true);
    consume_input();
  }
}

void Connection::read_results(const RowVisitor& visit) {
  for (;;) {
    wait_for_result();
    const ResultTable result(PQgetResult(session_.get()));
    if (result.get() == nullptr) break;
    if (PQresultStatus(result.get()) == PGRES_FATAL_ERROR) throw_server_error(result);
    if (visit) visit(result);
  }
  extra_timeout_ = {};
  collect_notifications();
}

void Connection::send_statement(std::string_view sql, const Parameters& parameters) {
  connect();
  auto statement = statement_names_.find(sql);
  if (statement == statement_names_.end()) {
    statement = statement_names_.emplace(sql, "s" + std::to_string(statement_names_.size())).first;
    if (PQsendPrepare(session_.get(), statement->second.c_str(), statement->first.c_str(), 0,
                      nullptr) == 0) {
      close_and_throw(PQerrorMessage(session_.get()), false);
    }
    read_results();
  }
  std::vector<const char*> values;
  std::vector<int> sizes;
  std::size_t total_size = 0;
  for (const auto& value : parameters.get_values()) {
    values.push_back(value.data());
    sizes.push_back(static_cast<int>(value.size()));
    total_size += value.size();
  }
  extra_timeout_ = Duration(total_size / min_bytes_per_ms);
  const std::vector<int> formats(values.size(), 1);
  if (PQsendQueryPrepared(session_.get(), statement->second.c_str(),
                          static_cast<int>(values.size()), values.data(), sizes.data(),
                          formats.data(), 1) == 0) {
    close_and_throw(PQerrorMessage(session_.get()), true);
  }
}

ResultTable Connection::execute_statement(std::string_view sql, const Parameters& parameters) {
  send_statement(sql, parameters);
  ResultTable table;
  read_results([&](const ResultTable& result) { table = result; });
  return table;
}

void Connection::stream_rows(std::string_view sql, const Parameters& parameters,
                             const RowVisitor& visit) {
  send_statement(sql, parameters);
  PQsetSingleRowMode(session_.get());
  read_results([&](const ResultTable& result) {
    if (result.size() > 0) visit(result);
  });
}

void Connection::execute_script(const std::string& sql) {
  connect();
  if (PQsendQuery(session_.get(), sql.c_str()) == 0)
    close_and_throw(PQerrorMessage(session_.get()), true);
  read_results();
}

}  // namespace holdpoint::ledger::postgres
