#include "ledger/postgres/values.hpp"

#include <libpq-fe.h>

#include <boost/endian/conversion.hpp>

namespace holdpoint::ledger::postgres {
namespace {

template <class Integer>
void append_big_endian(std::string& output, Integer value) {
  boost::endian::native_to_big_inplace(value);
  output.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

Parameters& Parameters::add_value(std::int64_t value) {
  append_big_endian(values_.emplace_back(), value);
  return *this;
}

Parameters& Parameters::add_value(std::string_view bytes) {
  values_.emplace_back(bytes);
  return *this;
}

void Parameters::begin_array(Type type, std::size_t element_count) {
  auto& output = values_.emplace_back();
  output.reserve(20 + 12 * element_count);
  // Dimension count, flags, element type, length and lower bound.
  for (const int field : {1, 0, static_cast<int>(type), static_cast<int>(element_count), 1}) {
    append_big_endian<std::int32_t>(output, field);
  }
}

void Parameters::append_null() { append_big_endian<std::int32_t>(values_.back(), -1); }

void Parameters::append_element(std::string_view bytes) {
  append_big_endian(values_.back(), static_cast<std::int32_t>(bytes.size()));
  values_.back().append(bytes);
}

void Parameters::append_element(std::int64_t value) {
  append_big_endian<std::int32_t>(values_.back(), sizeof value);
  append_big_endian(values_.back(), value);
}

ResultTable::ResultTable(pg_result* result) : result_(result, PQclear) {}

int ResultTable::size() const { return PQntuples(get()); }

std::string ResultTable::get_bytes(int row, int column) const {
  const auto length = static_cast<std::size_t>(PQgetlength(get(), row, column));
  return length == 0 ? std::string() : std::string(PQgetvalue(get(), row, column), length);
}

std::optional<std::int64_t> ResultTable::get_nullable_integer(int row, int column) const {
  const auto bytes = get_bytes(row, column);
  if (bytes.size() != sizeof(std::int64_t)) return std::nullopt;
  return boost::endian::load_big_s64(as_unsigned_bytes(bytes));
}

}  // namespace holdpoint::ledger::postgres
