#include "gateway/telemetry/tracer.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>
#include <utility>

#include "policy/base/web_url.hpp"

namespace holdpoint::telemetry {

void Span::set_error(std::string_view type) {
  is_error = true;
  add_text("error.type", type);
}

void Span::describe_send(std::string_view method, std::string_view base_url, int status) {
  kind = Kind::client;
  name = method;
  add_text("http.request.method", method);
  if (auto url = parse_web_url(base_url)) {
    url->target.clear();
    add_text("server.address", url->host);
    add_number("server.port", url->port);
    add_text("url.full", url->to_string());
  }
  if (status != 0) add_number("http.response.status_code", status);
  if (status == 0 || status >= 400)
    set_error(status == 0 ? "no_final_response" : std::to_string(status));
}

Tracer::Tracer(Sampler sampler, std::size_t max_queue_size)
    : sampler_(sampler), max_queue_size_(max_queue_size) {
  active_ = this;
}

TraceContext Tracer::create_context(const std::optional<TraceContext>& parent,
                                    const SpanId& span_id) const {
  if (parent && sampler_.is_parent_based) return {parent->trace_id, span_id, parent->is_sampled};
  TraceContext context{parent ? parent->trace_id : generate_trace_id(), span_id};
  // Trace Context reserves the last 56 bits of a trace id for randomness.
  constexpr int random_bit_count = 56;
  const auto digits = std::string_view(context.trace_id).substr(32 - random_bit_count / 4);
  std::uint64_t randomness = 0;
  std::from_chars(digits.begin(), digits.end(), randomness, 16);
  context.is_sampled =
      randomness >= static_cast<std::uint64_t>(std::ldexp(1 - sampler_.ratio, random_bit_count));
  return context;
}

void Tracer::enqueue_span(Span span) {
  const std::scoped_lock lock(mutex_);
  if (queue_.size() < max_queue_size_) {
    queue_.push_back(std::move(span));
  } else {
    ++dropped_count;
  }
}

std::vector<Span> Tracer::dequeue_spans(std::size_t min_count, std::size_t max_count) {
  const std::scoped_lock lock(mutex_);
  if (queue_.size() < min_count) return {};
  const auto end = queue_.begin() + static_cast<std::ptrdiff_t>(std::min(max_count, queue_.size()));
  std::vector<Span> spans(std::make_move_iterator(queue_.begin()), std::make_move_iterator(end));
  queue_.erase(queue_.begin(), end);
  return spans;
}

}  // namespace holdpoint::telemetry
