#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

// Request ids and W3C Trace Context. All ids are lower-case hexadecimal digits.
namespace holdpoint::telemetry {

using SpanId = std::array<char, 16>;
using TraceId = std::array<char, 32>;

// The ids are unique but predictable, so they must never be used as secrets. After a thread's
// first call, these functions make no system call and do not allocate.
SpanId generate_span_id();
TraceId generate_trace_id();

struct TraceContext {
  TraceId trace_id{};
  SpanId span_id{};
  bool is_sampled = false;
  bool operator==(const TraceContext&) const = default;
};

// Returns nullopt if `text` is not a valid value of the traceparent header.
std::optional<TraceContext> parse_traceparent(std::string_view text);
std::string format_traceparent(const TraceContext& context);

}  // namespace holdpoint::telemetry
