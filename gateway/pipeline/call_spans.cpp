#include "gateway/pipeline/call_spans.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "gateway/pipeline/outbound.hpp"
#include "gateway/telemetry/tracer.hpp"
#include "policy/base/unicode.hpp"
#include "policy/match/api_index.hpp"

namespace holdpoint::pipeline {
namespace {

bool has_redacted_placeholder(std::string_view path_template, const policy::Redaction& redaction) {
  for (auto rest = path_template; rest.contains('{');) {
    rest = ascii::split_once(rest, '{').second;
    if (redaction.is_redacted_name(ascii::split_once(rest, '}').first)) return true;
  }
  return false;
}

// Returns the call's path, or a matching template that has a placeholder which `redact` names.
std::string_view get_redacted_path(const RequestContext& call) {
  const policy::Api& api = call.get_api();
  const auto& git = call.verdict.attributes.git;
  const std::string_view path = git ? std::string_view(git->repository) : call.get_path();
  if (api.redact.empty()) return call.get_path();
  if (!policy::validate_path(path, {true, true}).empty()) return policy::redacted_text;
  for (const policy::EntryIndex* index : {&api.index->allows, &api.index->restrictions}) {
    policy::EntryRefs refs;
    index->find_by_path(path, refs);
    for (const policy::EntryRef ref : refs) {
      const auto& top_level_entries = index == &api.index->allows ? api.allowed : api.denied;
      const auto& entries = ref.rule == policy::EntryRef::no_rule ? top_level_entries
                                                                  : api.rules[ref.rule].operations;
      const auto& pattern = entries[ref.entry].path;
      if (pattern && has_redacted_placeholder(pattern->text, api.redact)) return pattern->text;
    }
  }
  return call.get_path();
}

// Adds text that the caller controls, without its credential or the API's secrets.
void add_caller_text(telemetry::Span& span, const RequestContext& call, std::string_view key,
                     std::string_view text) {
  constexpr std::size_t max_size = 512;
  if (text.empty() || !call.caller || contains_credential(call, text, true)) return;
  const auto* const credential =
      call.upstream != nullptr ? call.upstream->authenticator->get_fixed_credential() : nullptr;
  std::string scratch;
  if (credential != nullptr) text = credential->masker.mask_text(text, scratch);
  span.add_text(key, text.size() > max_size ? policy::truncate_text(text, max_size) : text);
}

void add_policy_attributes(telemetry::Span& span, const RequestContext& call) {
  const policy::Verdict& verdict = call.verdict;
  if (call.is_evaluated) span.add_text("holdpoint.verdict", to_string(verdict.kind));
  if (const int line = verdict.get_rule_line()) span.add_number("holdpoint.rule_line", line);
  span.add_text("holdpoint.condition_failure", verdict.condition_failure);
  span.add_text("holdpoint.operation_id", verdict.operation_id);
  span.add_text("holdpoint.code", call.code);
  span.add_text("holdpoint.approval_id", call.approval_id);
  if (!call.caller) return;
  span.add_text("holdpoint.agent", call.caller->principal.actor);
  span.add_text("holdpoint.tenant", call.caller->principal.tenant);
  add_caller_text(span, call, "holdpoint.requester", call.caller->principal.person);
  add_caller_text(span, call, "holdpoint.reason", call.denial_reason);
  add_caller_text(span, call, "holdpoint.run", call.control_headers.run);
  add_caller_text(span, call, "holdpoint.rpc_method", verdict.attributes.rpc_method);
  add_caller_text(span, call, "holdpoint.tool", verdict.attributes.tool);
}

}  // namespace

void assign_request_id(RequestContext& call) {
  const telemetry::SpanId request_id = telemetry::generate_span_id();
  call.stream.set_request_id(request_id);
  const telemetry::Tracer* const tracer = telemetry::Tracer::get_active();
  const auto header = call.stream.get_header("traceparent");
  if (tracer == nullptr && !header) return;
  const auto parent = telemetry::parse_traceparent(header.value_or(""));
  if (tracer != nullptr) {
    call.trace = {.context = tracer->create_context(parent, request_id)};
    if (parent) call.trace->parent_id = parent->span_id;
  } else if (parent) {
    call.trace = {.context = {parent->trace_id, request_id}};
  }
}

void start_send_span(RequestContext& call, http::OutboundRequest& request) {
  CallTrace& trace = *call.trace;
  trace.send_span_id = telemetry::generate_span_id();
  trace.send_start_time = std::chrono::system_clock::now();
  for (auto& [name, value] : request.headers) {
    if (!trace.parent_id || !ascii::iequals(name, "traceparent")) continue;
    value = request.store_text(
        telemetry::format_traceparent({trace.context.trace_id, trace.send_span_id, true}));
  }
}

void record_send_span(const RequestContext& call, int status) {
  const CallTrace& trace = *call.trace;
  telemetry::Span span{.context = {trace.context.trace_id, trace.send_span_id, true},
                       .parent_id = trace.context.span_id,
                       .start_time = trace.send_start_time,
                       .end_time = std::chrono::system_clock::now()};
  span.attributes.reserve(7);
  span.describe_send(call.stream.get_method(), call.upstream->base_url.text, status);
  span.add_text("holdpoint.api", call.get_api().name);
  telemetry::Tracer::get_active()->enqueue_span(std::move(span));
}

void record_call_span(const RequestContext& call, std::chrono::system_clock::time_point start_time,
                      std::chrono::microseconds elapsed) {
  const std::string_view method = call.stream.get_method();
  const bool is_known_method = policy::parse_method(method) || method == "CONNECT";
  telemetry::Span span{.context = call.trace->context,
                       .parent_id = call.trace->parent_id,
                       .name = std::string(is_known_method ? method : "HTTP"),
                       .kind = telemetry::Span::Kind::server,
                       .start_time = start_time,
                       .end_time = start_time + elapsed};
  span.attributes.reserve(12);
  span.add_text("http.request.method", is_known_method ? method : "_OTHER");
  span.add_text("url.scheme", call.stream.is_tls() ? "https" : "http");
  if (call.upstream != nullptr) {
    span.name.append(" /").append(call.get_api().name);
    span.add_text("holdpoint.api", call.get_api().name);
    if (call.target_is_loggable) add_caller_text(span, call, "url.path", get_redacted_path(call));
  }
  if (call.proxy) add_caller_text(span, call, "server.address", call.proxy->host);
  const int status = call.stream.get_status();
  if (status != 0) span.add_number("http.response.status_code", status);
  if (status >= 500 || call.upstream_failed) {
    span.set_error(call.code.empty() ? std::to_string(status) : call.code);
  }
  add_policy_attributes(span, call);
  telemetry::Tracer::get_active()->enqueue_span(std::move(span));
}

}  // namespace holdpoint::pipeline
