#include "policy/base/json_writer.hpp"

#include <array>
#include <boost/json/serialize.hpp>
#include <cstdint>
#include <utility>

#include "policy/base/encoding.hpp"
#include "policy/base/unicode.hpp"

namespace holdpoint {
namespace {

// Called for each field of each log line, so the loop has no branches.
bool is_plain(std::string_view text) {
  static constexpr auto needs_escaping = [] {
    std::array<std::uint8_t, 256> table{};
    for (std::size_t c = 0; c < table.size(); ++c) {
      table[c] = JsonWriter::needs_escaping(static_cast<char>(c)) ? 1 : 0;
    }
    return table;
  }();
  std::uint8_t found = 0;
#pragma GCC unroll 4
  for (const unsigned char c : text) found |= needs_escaping[c];
  return found == 0;
}

std::string escape_string(std::string_view text) {
  if (is_utf8(text)) return boost::json::serialize(boost::json::string_view(text));
  return boost::json::serialize(boost::json::string_view(policy::replace_invalid_utf8(text)));
}

}  // namespace

JsonWriter& JsonWriter::write_key(const Literal& name) {
  const std::size_t skipped = std::exchange(needs_comma_, false) ? 0 : 1;
  out_.append(name.text_.data() + skipped, name.size_ - skipped);
  return *this;
}

JsonWriter& JsonWriter::write_value(std::string_view text) {
  if (!is_plain(text)) return write_raw(escape_string(text));
  write_separator();
  out_.push_back('"');
  out_.append(text).push_back('"');
  return *this;
}

}  // namespace holdpoint
