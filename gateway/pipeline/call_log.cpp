#include "gateway/pipeline/call_log.hpp"

#include <array>
#include <charconv>

#include "gateway/pipeline/outbound.hpp"
#include "gateway/pipeline/request_context.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/json_writer.hpp"
#include "policy/model/describe.hpp"

namespace holdpoint::pipeline {
namespace {

constexpr Duration flush_interval(20);
constexpr std::size_t max_buffered_bytes = std::size_t{256} << 10U;

struct LineBuffer {
  ~LineBuffer() { flush_lines(); }
  void flush_lines() {
    if (!text.empty()) file->append(text);
    text.clear();
  }

  telemetry::LogFile* file = nullptr;
  std::string text;
  Timer timer{[this] { flush_lines(); }};
  Time time;
  std::string time_text;
};

void write_query_names(JsonWriter& line, std::string_view query) {
  line.write_key("query").begin_array();
  ascii::for_each_item(query, '&', [&](std::string_view parameter) {
    const auto name = ascii::split_once(parameter, '=').first;
    // Text with no `=` may be a value, such as a search term or a signature.
    if (name.size() < parameter.size()) line.write_value(form_decode(name));
  });
  line.end_array();
}

void write_duration(JsonWriter& line, std::chrono::microseconds elapsed) {
  std::array<char, 32> text{};
  char* end = std::to_chars(text.begin(), text.end() - 4, elapsed.count() / 1000).ptr;
  std::to_chars(end, text.end(), 1000 + elapsed.count() % 1000);
  *end = '.';  // overwrites the 1 that preserved the leading zeros
  line.write_key("duration_ms").write_raw({text.data(), end + 4});
}

}  // namespace

void CallLog::record_call(const RequestContext& call, std::chrono::microseconds elapsed) {
  auto& buffer = EventLoop::get_current().get_local<LineBuffer>();
  buffer.file = &file_;
  if (buffer.text.empty()) buffer.timer.expire_after(flush_interval);
  if (std::exchange(buffer.time, call.now) != call.now) buffer.time_text = format_time(call.now);

  JsonWriter line(buffer.text);
  const auto write_if_present = [&](const JsonWriter::Literal& name, std::string_view text) {
    if (!text.empty()) line.write_field(name, text);
  };
  line.begin_object().write_field("time", buffer.time_text);
  line.write_field("request_id", call.stream.get_request_id());
  if (call.trace) line.write_field("trace_id", std::string_view(call.trace->context.trace_id));
  if (call.upstream != nullptr) line.write_field("api", call.get_api().name);
  if (call.proxy) {
    line.write_field("host", call.proxy->host).write_field("port", call.proxy->port);
  }
  line.write_field("method", call.stream.get_method());
  if (call.target_is_loggable) {
    line.write_field("path", call.get_path());
    if (!call.get_query().empty()) write_query_names(line, call.get_query());
  }
  if (call.is_evaluated) line.write_field("verdict", to_string(call.verdict.kind));
  if (const policy::Rule* rule = call.verdict.rule) {
    line.write_field("rule", rule->index)
        .write_field("deciders", policy::format_description(rule->deciders));
  }
  if (const int rule_line = call.verdict.get_rule_line()) line.write_field("rule_line", rule_line);
  write_if_present("condition_failure", call.verdict.condition_failure);
  if (call.verdict.cause == policy::Verdict::Cause::method_override) {
    line.write_field("method_override", true);
  }
  if (call.shadow) call.shadow->write_log_fields(line);
  write_if_present("code", call.code);
  write_if_present("reason", call.denial_reason);
  line.write_field("status", call.stream.get_status());
  if (call.caller) {
    write_if_present("agent", call.caller->principal.actor);
    write_if_present("requester", call.caller->principal.person);
    write_if_present("tenant", call.caller->principal.tenant);
    if (!contains_credential(call, call.control_headers.run))
      write_if_present("run", call.control_headers.run);
  }
  write_if_present("approval_id", call.approval_id);
  constexpr std::size_t max_name_size = 256;
  write_if_present("rpc_method",
                   std::string_view(call.verdict.attributes.rpc_method).substr(0, max_name_size));
  write_if_present("tool", std::string_view(call.verdict.attributes.tool).substr(0, max_name_size));
  line.write_field("body_bytes",
                   std::max(call.body_bytes, call.stream.get_head().content_length.value_or(0)));
  if (call.relayed_response_bytes) line.write_field("response_bytes", *call.relayed_response_bytes);
  write_duration(line, elapsed);
  line.end_object();
  buffer.text.push_back('\n');
  if (buffer.text.size() >= max_buffered_bytes) buffer.flush_lines();
}

}  // namespace holdpoint::pipeline
