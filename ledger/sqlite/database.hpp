#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "ledger/store.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace holdpoint::ledger::sqlite {

// Binds as a BLOB, or as NULL if `bytes` is nullopt. A plain string binds as TEXT.
struct Bytes {
  std::optional<std::string_view> bytes;
};

// One execution of a statement. Bound strings must outlive it. Failures throw StoreFailure.
class ResultSet {
 public:
  template <class... Values>
  explicit ResultSet(sqlite3_stmt* statement, const Values&... values) : statement_(statement) {
    [[maybe_unused]] int index = 0;
    (bind_value(++index, values), ...);
  }
  ~ResultSet();
  ResultSet(const ResultSet&) = delete;
  ResultSet& operator=(const ResultSet&) = delete;

  // Returns false after the last row.
  bool fetch_row();
  [[nodiscard]] std::int64_t get_integer(int column) const;
  [[nodiscard]] std::optional<std::int64_t> get_nullable_integer(int column) const;
  [[nodiscard]] std::string get_bytes(int column) const;

 private:
  void bind_value(int index, std::int64_t value);
  void bind_value(int index, std::optional<Time> time);
  void bind_value(int index, std::string_view text);
  void bind_value(int index, Bytes value);
  void bind_value(int index, Slot slot) { bind_value(index, static_cast<std::int64_t>(slot)); }

  sqlite3_stmt* statement_;
};

// One connection, with a cache of prepared statements.
class Database {
 public:
  Database(const std::filesystem::path& file, bool is_read_only);

  ResultSet query_rows(std::string_view sql, const auto&... values) {
    return ResultSet(prepare_statement(sql), values...);
  }
  // Returns the first column of the first row, or 0 if there is no row.
  std::int64_t query_integer(std::string_view sql, const auto&... values) {
    auto rows = query_rows(sql, values...);
    return rows.fetch_row() ? rows.get_integer(0) : 0;
  }
  // Returns the first column of the first row, or an empty string if there is no row.
  std::string query_bytes(std::string_view sql, const auto&... values) {
    auto rows = query_rows(sql, values...);
    return rows.fetch_row() ? rows.get_bytes(0) : "";
  }
  // Returns whether the statement changed a row.
  bool execute_statement(std::string_view sql, const auto&... values) {
    query_rows(sql, values...).fetch_row();
    return has_changed_rows();
  }
  void execute_script(const std::string& sql);

  // Executes `begin_sql` and `body`. Commits and returns true if `body` returns true.
  bool run_transaction(std::string_view begin_sql, const std::function<bool()>& body);

  // Registers `function` as the SQL function `name(blob)`.
  void create_function(const char* name, std::function<std::string(std::string_view)> function);

 private:
  struct PreparedStatement {
    std::string sql;  // the key in `statements_` points into it
    std::shared_ptr<sqlite3_stmt> statement;
  };
  sqlite3_stmt* prepare_statement(std::string_view sql);
  [[nodiscard]] bool has_changed_rows() const;

  std::shared_ptr<sqlite3> connection_;
  std::unordered_map<std::string_view, std::unique_ptr<PreparedStatement>> statements_;
};

inline constexpr std::string_view begin_write = "BEGIN IMMEDIATE", begin_read = "BEGIN";

}  // namespace holdpoint::ledger::sqlite
