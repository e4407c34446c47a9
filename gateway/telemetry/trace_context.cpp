#include "gateway/telemetry/trace_context.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "policy/base/crypto.hpp"

namespace holdpoint::telemetry {
namespace {

// SplitMix64, seeded once per thread. A thread repeats no value within 2^64 calls.
std::uint64_t generate_id_bits() {
  static constinit thread_local std::uint64_t state = 0;
  if (state == 0) [[unlikely]] {
    std::memcpy(&state, generate_random_bytes(sizeof state).data(), sizeof state);
  }
  std::uint64_t bits = state += 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31U);
}

// Converts the low four bits of each of the eight bytes to a hexadecimal digit.
std::uint64_t convert_nibbles_to_digits(std::uint64_t bits) {
  constexpr std::uint64_t each_byte = 0x0101010101010101U;
  const std::uint64_t nibbles = bits & (each_byte * 0x0FU);
  const std::uint64_t is_letter = ((nibbles + each_byte * 6U) >> 4U) & each_byte;
  return nibbles + each_byte * '0' + is_letter * ('a' - '0' - 10);
}

bool is_lower_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_valid_id(std::string_view id) {
  return is_lower_hex(id) && id.find_first_not_of('0') != std::string_view::npos;
}

}  // namespace

SpanId generate_span_id() {
  const std::uint64_t bits = generate_id_bits();
  return std::bit_cast<SpanId>(
      std::array{convert_nibbles_to_digits(bits), convert_nibbles_to_digits(bits >> 4U)});
}

TraceId generate_trace_id() {
  return std::bit_cast<TraceId>(std::array{generate_span_id(), generate_span_id()});
}

std::optional<TraceContext> parse_traceparent(std::string_view text) {
  constexpr std::size_t version_0_size = 55;
  if (text.size() < version_0_size || text[2] != '-' || text[35] != '-' || text[52] != '-') {
    return std::nullopt;
  }
  const auto version = text.substr(0, 2), trace_id = text.substr(3, 32);
  const auto span_id = text.substr(36, 16), flags = text.substr(53, 2);
  // A later version may append fields.
  const bool has_valid_end =
      text.size() == version_0_size || (version != "00" && text[version_0_size] == '-');
  if (!has_valid_end || !is_lower_hex(version) || version == "ff" || !is_valid_id(trace_id) ||
      !is_valid_id(span_id) || !is_lower_hex(flags)) {
    return std::nullopt;
  }
  TraceContext context{.is_sampled = std::string_view("13579bdf").contains(flags[1])};
  std::ranges::copy(trace_id, context.trace_id.begin());
  std::ranges::copy(span_id, context.span_id.begin());
  return context;
}

std::string format_traceparent(const TraceContext& context) {
  return fmt::format("00-{}-{}-0{:d}", std::string_view(context.trace_id),
                     std::string_view(context.span_id), context.is_sampled);
}

}  // namespace holdpoint::telemetry
