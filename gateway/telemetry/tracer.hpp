#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "gateway/telemetry/trace_context.hpp"

namespace holdpoint::telemetry {

struct Attribute {
  std::string_view key;  // a string literal, or text that outlives the export
  std::variant<std::string, std::int64_t> value;
};

// A finished span.
struct Span {
  enum class Kind : std::uint8_t { internal = 1, server = 2, client = 3 };  // OTLP's numbers

  // An empty `value` is omitted.
  void add_text(std::string_view key, std::string_view value) {
    if (!value.empty()) attributes.push_back({key, std::string(value)});
  }
  void add_number(std::string_view key, std::int64_t value) { attributes.push_back({key, value}); }
  void set_error(std::string_view type);
  // Describes a request to an upstream. Only the origin of `base_url` is recorded, since its path
  // may be a secret. `status` is 0 if there was no response.
  void describe_send(std::string_view method, std::string_view base_url, int status);

  TraceContext context;
  std::optional<SpanId> parent_id;
  std::string name;
  Kind kind = Kind::internal;
  std::chrono::system_clock::time_point start_time, end_time;
  std::vector<Attribute> attributes;
  bool is_error = false;
};

struct Sampler {
  double ratio = 1;
  bool is_parent_based = true;
};

// The process's sampler and its bounded queue of finished spans. Thread-safe.
class Tracer {
 public:
  // The tracer is active during its lifetime, which must enclose that of every thread that uses it.
  Tracer(Sampler sampler, std::size_t max_queue_size);
  ~Tracer() { active_ = nullptr; }
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  // Returns null if tracing is off.
  static Tracer* get_active() { return active_; }

  // Returns the context of a new span, in the trace of `parent` or in a new trace.
  [[nodiscard]] TraceContext create_context(const std::optional<TraceContext>& parent,
                                            const SpanId& span_id) const;
  // Drops `span` if the queue is full.
  void enqueue_span(Span span);
  // Removes up to `max_count` spans, or none if fewer than `min_count` are queued.
  std::vector<Span> dequeue_spans(std::size_t min_count, std::size_t max_count);

  std::atomic<std::uint64_t> exported_count = 0, dropped_count = 0;

 private:
  static inline Tracer* active_ = nullptr;

  Sampler sampler_;
  std::size_t max_queue_size_;
  std::mutex mutex_;
  std::deque<Span> queue_;
};

}  // namespace holdpoint::telemetry
