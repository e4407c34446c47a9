#include "gateway/runtime/trace_exporter.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <new>
#include <utility>

#include "gateway/http/fetch.hpp"
#include "gateway/http/http_date.hpp"
#include "gateway/net/deadline.hpp"
#include "gateway/telemetry/notice.hpp"

namespace holdpoint::runtime {
namespace {

// The queue is polled, so that adding a span makes no system call to wake the exporter.
constexpr Duration span_poll_interval(10);
constexpr std::chrono::seconds span_flush_timeout(3);
constexpr Duration first_export_retry_delay(500);

std::string compress_gzip(std::string input) {
  constexpr int gzip_window_bits = 15 + 16, memory_level = 8;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, gzip_window_bits, memory_level,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  std::string output(deflateBound(&stream, input.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(input.data());
  stream.avail_in = static_cast<uInt>(input.size());
  stream.next_out = reinterpret_cast<Bytef*>(output.data());
  stream.avail_out = static_cast<uInt>(output.size());
  deflate(&stream, Z_FINISH);
  output.resize(stream.total_out);
  deflateEnd(&stream);
  return output;
}

bool is_retryable_export_status(int status) {
  return status == 429 || status == 502 || status == 503 || status == 504;
}

}  // namespace

std::unique_ptr<TraceExporter> TraceExporter::create_from_environment(
    const config::Environment& environment) {
  auto settings = read_trace_settings(environment);
  if (!settings) telemetry::log_notice("tracing is off: " + settings.error().message);
  return settings && *settings ? std::make_unique<TraceExporter>(std::move(**settings)) : nullptr;
}

TraceExporter::TraceExporter(TraceSettings settings) : settings_(std::move(settings)) {
  for (const auto& [key, value] : settings_.resource) resource_.push_back({key, value});
  const bool is_json = settings_.encoding == telemetry::OtlpEncoding::json;
  set_header(settings_.headers, "Content-Type",
             is_json ? "application/json" : "application/x-protobuf");
  if (settings_.uses_gzip) set_header(settings_.headers, "Content-Encoding", "gzip");
  loop_.list_loops().front()->post([this] { spawn(export_until_stopped()); });
  loop_.start();
}

TraceExporter::~TraceExporter() {
  is_stopping_ = true;
  if (flushed_.get_future().wait_for(span_flush_timeout) == std::future_status::timeout) {
    telemetry::log_notice("the trace collector did not accept the last spans before shutdown");
  }
  loop_.stop();
  loop_.list_loops().front()->close();
}

Task<> TraceExporter::export_until_stopped() {
  Instant next_export_time = Instant::clock::now() + settings_.schedule_delay;
  for (bool was_exported = true;;) {
    const bool is_flushing = is_stopping_;
    const bool is_due = is_flushing || Instant::clock::now() >= next_export_time;
    const auto spans =
        tracer_.dequeue_spans(is_due ? 1 : settings_.max_batch_size, settings_.max_batch_size);
    if (is_due) next_export_time = Instant::clock::now() + settings_.schedule_delay;
    if (spans.empty()) {
      if (is_flushing) break;
      co_await sleep_for(span_poll_interval);
      continue;
    }
    const auto posted = co_await post_spans(spans);
    (posted ? tracer_.exported_count : tracer_.dropped_count) += spans.size();
    if (std::exchange(was_exported, posted.has_value()) == posted.has_value()) continue;
    telemetry::log_notice(posted ? "the trace collector accepts spans again"
                                 : "dropping spans: " + posted.error().message);
  }
  flushed_.set_value();
}

// Retries with exponential backoff while the timeout permits.
Task<Expected<void>> TraceExporter::post_spans(std::span<const telemetry::Span> spans) {
  Request request{"POST", settings_.url, settings_.headers,
                  telemetry::encode_export_request(settings_.encoding, resource_, spans)};
  if (settings_.uses_gzip) request.body = compress_gzip(std::move(request.body));
  const Deadline deadline(settings_.timeout);
  for (Duration delay = first_export_retry_delay;; delay *= 2) {
    const Duration timeout = std::max(Duration(1), deadline.get_remaining());
    const http::FetchOptions options{settings_.trust, timeout, timeout};
    const auto response = co_await http::fetch_response(request, options);
    if (response && response->status / 100 == 2) co_return {};
    if (response) delay = std::max<Duration>(delay, http::parse_retry_after(response->headers));
    if (is_stopping_ || delay >= deadline.get_remaining() ||
        (response && !is_retryable_export_status(response->status))) {
      if (!response) co_return std::unexpected(Error{response.error().message});
      co_return std::unexpected(
          Error{fmt::format("the trace collector responded with status {}", response->status)});
    }
    const Deadline retry_time(delay);
    while (!is_stopping_ && !retry_time.has_passed()) co_await sleep_for(span_poll_interval);
  }
}

}  // namespace holdpoint::runtime
