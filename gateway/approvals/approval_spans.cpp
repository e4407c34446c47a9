#include "gateway/approvals/approval_spans.hpp"

#include <utility>

#include "gateway/telemetry/tracer.hpp"

namespace holdpoint::approvals {

void record_transition_span(const approval::Record& before, const approval::Record& after,
                            Time now) {
  using approval::Status;
  telemetry::Tracer* const tracer = telemetry::Tracer::get_active();
  if (tracer == nullptr) return;
  const bool ends_wait = before.status == Status::pending && after.status != Status::pending;
  const bool ends_send = !before.attempts.owner.empty() && after.attempts.owner.empty();
  const auto parent = telemetry::parse_traceparent(after.traceparent);
  if (!parent || (!ends_wait && !ends_send)) return;

  telemetry::Span span{.context = {parent->trace_id, telemetry::generate_span_id(), true},
                       .parent_id = parent->span_id,
                       .name = "wait for approval",
                       .start_time = ends_wait ? after.created_at : before.attempts.claimed_at,
                       .end_time = now};
  if (ends_send) {
    span.describe_send(after.method, after.requirements.base_url, after.upstream_status);
    span.add_number("holdpoint.attempt", before.attempts.claim_count);
  }
  span.add_text("holdpoint.api", after.api);
  span.add_text("holdpoint.approval_id", after.id);
  span.add_text("holdpoint.approval_status", to_string(after.status));
  tracer->enqueue_span(std::move(span));
}

}  // namespace holdpoint::approvals
