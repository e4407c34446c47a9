#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <span>
#include <vector>

#include "gateway/runtime/loop_pool.hpp"
#include "gateway/runtime/trace_settings.hpp"

namespace holdpoint::runtime {

// Owns the process's Tracer, and posts its spans to an OTLP/HTTP collector from a dedicated thread.
class TraceExporter {
 public:
  // Returns null if tracing is off. An invalid variable is logged and turns tracing off, since a
  // platform may set the variables for all its processes.
  static std::unique_ptr<TraceExporter> create_from_environment(
      const config::Environment& environment);

  explicit TraceExporter(TraceSettings settings);
  // Exports the queued spans, for up to three seconds. No other thread may still use the Tracer.
  ~TraceExporter();
  TraceExporter(const TraceExporter&) = delete;
  TraceExporter& operator=(const TraceExporter&) = delete;

 private:
  Task<> export_until_stopped();
  Task<Expected<void>> post_spans(std::span<const telemetry::Span> spans);

  TraceSettings settings_;
  telemetry::Tracer tracer_{settings_.sampler, settings_.max_queue_size};
  std::vector<telemetry::Attribute> resource_;
  std::atomic<bool> is_stopping_ = false;
  std::promise<void> flushed_;
  LoopPool loop_{1};
};

}  // namespace holdpoint::runtime
