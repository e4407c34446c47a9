#include "ledger/sqlite/database.hpp"

#include <fmt/format.h>
#include <sqlite3.h>

#include "ledger/sqlite/buffered_wal.hpp"

namespace holdpoint::ledger::sqlite {
namespace {

constexpr int lock_timeout_ms = 750;

[[noreturn]] void throw_last_error(sqlite3* connection) {
  const char* const file = sqlite3_db_filename(connection, "main");
  StoreFailure failure(
      fmt::format("{}: {}", file != nullptr ? file : "SQLite", sqlite3_errmsg(connection)));
  failure.timed_out = sqlite3_errcode(connection) == SQLITE_BUSY;
  throw StoreFailure(failure);
}

void check_result(sqlite3_stmt* statement, int code) {
  if (code != SQLITE_OK) throw_last_error(sqlite3_db_handle(statement));
}

// SQLite binds a null pointer as NULL.
const char* get_non_null_data(std::string_view text) { return text.empty() ? "" : text.data(); }

std::string_view to_string_view(const void* bytes, int size) {
  return {static_cast<const char*>(bytes), static_cast<std::size_t>(size)};
}

}  // namespace

ResultSet::~ResultSet() { sqlite3_reset(statement_); }

bool ResultSet::fetch_row() {
  const int code = sqlite3_step(statement_);
  if (code != SQLITE_ROW && code != SQLITE_DONE) throw_last_error(sqlite3_db_handle(statement_));
  return code == SQLITE_ROW;
}

std::int64_t ResultSet::get_integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::optional<std::int64_t> ResultSet::get_nullable_integer(int column) const {
  if (sqlite3_column_type(statement_, column) == SQLITE_NULL) return std::nullopt;
  return get_integer(column);
}

std::string ResultSet::get_bytes(int column) const {
  const void* const bytes = sqlite3_column_blob(statement_, column);
  return std::string(to_string_view(bytes, sqlite3_column_bytes(statement_, column)));
}

void ResultSet::bind_value(int index, std::int64_t value) {
  check_result(statement_, sqlite3_bind_int64(statement_, index, value));
}

void ResultSet::bind_value(int index, std::optional<Time> time) {
  if (time) return bind_value(index, time->time_since_epoch().count());
  bind_value(index, Bytes{});
}

void ResultSet::bind_value(int index, std::string_view text) {
  check_result(statement_, sqlite3_bind_text64(statement_, index, get_non_null_data(text),
                                               text.size(), SQLITE_STATIC, SQLITE_UTF8));
}

void ResultSet::bind_value(int index, Bytes value) {
  if (!value.bytes) return check_result(statement_, sqlite3_bind_null(statement_, index));
  check_result(statement_, sqlite3_bind_blob64(statement_, index, get_non_null_data(*value.bytes),
                                               value.bytes->size(), SQLITE_STATIC));
}

Database::Database(const std::filesystem::path& file, bool is_read_only) {
  // Memory statistics would take a lock for every allocation.
  [[maybe_unused]] static const int config_result = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  const int flags =
      SQLITE_OPEN_NOMUTEX | (is_read_only ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE);
  sqlite3* connection = nullptr;
  const int code = sqlite3_open_v2(file.c_str(), &connection, flags, get_buffered_wal_vfs());
  connection_.reset(connection, sqlite3_close_v2);
  if (code != SQLITE_OK) throw StoreFailure(file.string() + ": " + sqlite3_errstr(code));
  sqlite3_busy_timeout(connection, lock_timeout_ms);
}

sqlite3_stmt* Database::prepare_statement(std::string_view sql) {
  if (const auto cached = statements_.find(sql); cached != statements_.end()) {
    return cached->second->statement.get();
  }
  auto prepared = std::make_unique<PreparedStatement>(std::string(sql));
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v3(connection_.get(), prepared->sql.c_str(), -1, SQLITE_PREPARE_PERSISTENT,
                         &statement, nullptr) != SQLITE_OK) {
    throw_last_error(connection_.get());
  }
  prepared->statement.reset(statement, sqlite3_finalize);
  const std::string_view key = prepared->sql;
  statements_.emplace(key, std::move(prepared));
  return statement;
}

bool Database::has_changed_rows() const { return sqlite3_changes(connection_.get()) > 0; }

void Database::execute_script(const std::string& sql) {
  if (sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    throw_last_error(connection_.get());
  }
}

bool Database::run_transaction(std::string_view begin_sql, const std::function<bool()>& body) {
  const auto roll_back = [](sqlite3* connection) {
    if (sqlite3_get_autocommit(connection) != 0) return;
    sqlite3_exec(connection, "ROLLBACK", nullptr, nullptr, nullptr);
  };
  const std::unique_ptr<sqlite3, decltype(roll_back)> rollback_guard(connection_.get());
  execute_statement(begin_sql);
  if (!body()) return false;
  try {
    execute_statement("COMMIT");
  } catch (StoreFailure& failure) {
    // After a failed sync the commit may be in the WAL, where a restart would find it.
    const int code = sqlite3_extended_errcode(connection_.get());
    failure.in_doubt = code != SQLITE_FULL && code != SQLITE_IOERR_WRITE;
    throw;
  }
  return true;
}

void Database::create_function(const char* name,
                               std::function<std::string(std::string_view)> function) {
  using Function = decltype(function);
  const auto invoke = [](sqlite3_context* context, int, sqlite3_value** values) {
    const void* const bytes = sqlite3_value_blob(values[0]);
    const auto& target = *static_cast<Function*>(sqlite3_user_data(context));
    const auto result = target(to_string_view(bytes, sqlite3_value_bytes(values[0])));
    sqlite3_result_blob64(context, result.data(), result.size(), SQLITE_TRANSIENT);
  };
  const auto destroy = [](void* target) { delete static_cast<Function*>(target); };
  if (sqlite3_create_function_v2(connection_.get(), name, 1, SQLITE_UTF8 | SQLITE_DIRECTONLY,
                                 new Function(std::move(function)), invoke, nullptr, nullptr,
                                 destroy) != SQLITE_OK) {
    throw_last_error(connection_.get());
  }
}

}  // namespace holdpoint::ledger::sqlite
