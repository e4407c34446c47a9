#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ledger/row.hpp"

struct pg_result;

// Parameters and results in PostgreSQL's binary format, which needs no escaping or parsing.
namespace holdpoint::ledger::postgres {

// The values are PostgreSQL's type OIDs.
enum class Type : std::uint8_t { bytea = 17, bigint = 20, text = 25 };

class Parameters {
 public:
  Parameters& add_value(std::int64_t value);
  Parameters& add_value(Time time) { return add_value(time.time_since_epoch().count()); }
  Parameters& add_value(std::string_view bytes);

  // Adds one array parameter, with `projection` applied to each of `items`.
  template <class Items, class Projection = std::identity>
  Parameters& add_array(Type type, const Items& items, Projection projection = {}) {
    begin_array(type, std::size(items));
    for (const auto& item : items) append_element(std::invoke(projection, item));
    return *this;
  }

  [[nodiscard]] const std::vector<std::string>& get_values() const { return values_; }

 private:
  void begin_array(Type type, std::size_t element_count);
  void append_null();
  void append_element(std::string_view bytes);
  void append_element(std::int64_t value);
  void append_element(Time time) { append_element(time.time_since_epoch().count()); }
  void append_element(Slot slot) { append_element(static_cast<std::int64_t>(slot)); }
  template <class Value>
  void append_element(const std::optional<Value>& value) {
    value ? append_element(*value) : append_null();
  }

  std::vector<std::string> values_;
};

class ResultTable {
 public:
  // Takes ownership of `result`.
  explicit ResultTable(pg_result* result = nullptr);

  [[nodiscard]] int size() const;
  // NULL gives an empty string.
  [[nodiscard]] std::string get_bytes(int row, int column) const;
  // For a bigint column.
  [[nodiscard]] std::optional<std::int64_t> get_nullable_integer(int row, int column) const;
  [[nodiscard]] std::int64_t get_integer(int row, int column) const {
    return get_nullable_integer(row, column).value_or(0);
  }
  [[nodiscard]] pg_result* get() const { return result_.get(); }

 private:
  std::shared_ptr<pg_result> result_;
};

}  // namespace holdpoint::ledger::postgres
