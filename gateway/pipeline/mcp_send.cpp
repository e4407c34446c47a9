#include "gateway/pipeline/mcp_send.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "gateway/net/deadline.hpp"
#include "gateway/net/event_loop.hpp"
#include "gateway/net/wall_time.hpp"
#include "gateway/protocols/message_filter.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::pipeline {
namespace {

// Header values cannot contain it.
constexpr char session_separator = '\n';
constexpr std::int64_t max_event_bytes = 16 << 20;  // the limit of filter_messages()
constexpr int max_consecutive_resume_failures = 5;
constexpr Duration min_resume_delay(100), default_resume_delay(1000), max_resume_delay(30'000);

void remove_outbound_header(http::OutboundRequest& request, std::string_view name) {
  std::erase_if(request.headers,
                [&](HeaderView header) { return ascii::iequals(header.name, name); });
}

bool is_rpc_response(policy::Value message) { return message["result"] || message["error"]; }

// Accumulates the complete events of one logical stream over several connections.
class McpEventCollector {
 public:
  McpEventCollector(std::int64_t max_bytes, Duration total_timeout)
      : max_bytes_(max_bytes), deadline_(total_timeout) {}

  // Reads until the JSON-RPC response or the end of the stream. An error means: do not resume.
  Task<Expected<void>> read_stream(upstream::UpstreamCall& call, upstream::ResponseReader& reader) {
    if (const auto& error = reader.get_head_error())
      co_return std::unexpected(Error{error->message});
    // The filter also normalizes line ends to LF.
    const auto filter =
        protocols::filter_messages("text/event-stream", [this](policy::Value message) {
          has_response |= is_rpc_response(message);
          return std::optional<std::string>();
        });
    const std::size_t begin = events.size();
    while (!has_response && !reader.is_body_complete() && !deadline_.has_passed()) {
      const auto chunk = reader.read_available();
      if (!chunk && chunk.error().is_truncated) break;
      if (!chunk) co_return std::unexpected(Error{chunk.error().message});
      if (!filter->write_chunk(*chunk, events) || std::ssize(events) > max_bytes_) {
        co_return std::unexpected(Error{fmt::format("its response is over {} bytes", max_bytes_)});
      }
      if (!chunk->empty() || reader.is_body_complete()) continue;
      const Duration idle_timeout = reader.get_idle_timeout(call.get_upstream().api->timeouts.read);
      if (!co_await call.get_stream().wait_readable(
              std::min(idle_timeout, deadline_.get_remaining())))
        break;
    }
    const std::size_t last_blank_line = events.rfind("\n\n");
    events.resize(std::max(begin, last_blank_line == std::string::npos ? 0 : last_blank_line + 2));
    ascii::for_each_item(std::string_view(events).substr(begin), '\n', [&](std::string_view line) {
      const auto [field, value] = ascii::split_once(line, ':');
      if (field == "id") last_event_id = ascii::trim(value);
      const auto delay = ascii::parse_integer<int>(ascii::trim(value));
      if (field == "retry" && delay) {
        resume_delay = std::clamp(Duration(*delay), min_resume_delay, max_resume_delay);
      }
    });
    co_return {};
  }

  [[nodiscard]] bool can_resume() const {
    return !last_event_id.empty() && !last_event_id.contains('\0') && !deadline_.has_passed();
  }

  std::string events, last_event_id;
  Duration resume_delay = default_resume_delay;
  bool has_response = false;

 private:
  std::int64_t max_bytes_;
  Deadline deadline_;
};

// Returns false for a failure that may be transient.
Task<Expected<bool>> resume_stream(const approvals::StoredRequest& stored,
                                   const upstream::Upstream& upstream,
                                   McpEventCollector& collector) {
  upstream::UpstreamCall call(upstream, "GET", stored.request.target, upstream.api->timeouts.read);
  http::OutboundRequest& request = call.get_request();
  request.add_headers(stored.request.headers);
  apply_mcp_session(stored, request);
  for (const char* name : {"Accept", "Content-Type", "Content-Encoding", "Last-Event-ID"}) {
    remove_outbound_header(request, name);
  }
  request.headers.push_back({"Accept", "text/event-stream"});
  request.headers.push_back({"Last-Event-ID", request.store_text(collector.last_event_id)});
  const auto now = get_wall_time();
  std::string user_token(split_stored_token(stored.token).user_token);
  if (!co_await call.acquire_credential(std::move(user_token), now)) co_return false;
  if (!co_await call.send_request(/*may_retry=*/true)) co_return false;
  upstream::ResponseReader reader(call, std::nullopt);
  if (reader.get_status() != 200 || !reader.is_event_stream()) co_return false;
  co_return (co_await collector.read_stream(call, reader)).transform([] { return true; });
}

}  // namespace

std::string append_mcp_session(std::string user_token, std::string_view session) {
  if (!session.empty()) (user_token += session_separator) += session;
  return user_token;
}

StoredToken split_stored_token(std::string_view token) {
  const auto [user_token, mcp_session] = ascii::split_once(token, session_separator);
  return {user_token, mcp_session};
}

void apply_mcp_session(const approvals::StoredRequest& stored, http::OutboundRequest& request) {
  const std::string_view session = split_stored_token(stored.token).mcp_session;
  if (session.empty() || session == find_header(request.headers, "Mcp-Session-Id")) return;
  remove_outbound_header(request, "Mcp-Session-Id");
  request.headers.push_back({"Mcp-Session-Id", session});
  // The stored request id may be in use in the other session.
  const auto document = policy::parse_json(request.body);
  if (!document || !document->get_root()["method"]) return;
  request.body = request.store_text(
      protocols::replace_string_member(document->get_root(), "id", stored.approval_id));
}

bool is_mcp_session_ended(const approvals::StoredRequest& stored, const Response& response) {
  if (split_stored_token(stored.token).mcp_session.empty() &&
      !find_header(stored.request.headers, "Mcp-Session-Id")) {
    return false;
  }
  if (response.status != 400) return response.status == 404;
  // The specification requires 404, but many servers answer 400 before reading the request's id.
  const auto document = policy::parse_json(response.body);
  const policy::Value id = document ? document->get_root()["id"] : policy::Value();
  const std::string text = ascii::to_lower(response.body);
  return (!id || id.get_type() == policy::Value::Type::null) &&
         (text.contains("session") || text.contains("not initialized"));
}

Task<Expected<std::string>> read_mcp_events(const approvals::StoredRequest& stored,
                                            upstream::UpstreamCall& call,
                                            upstream::ResponseReader& reader,
                                            Duration total_timeout) {
  const auto api_limit = call.get_upstream().api->limits.max_response_bytes;
  McpEventCollector collector(std::min(max_event_bytes, api_limit.value_or(max_event_bytes)),
                              total_timeout);
  if (const auto read = co_await collector.read_stream(call, reader); !read) {
    co_return std::unexpected(read.error());
  }
  for (int failure_count = 0; !collector.has_response;) {
    if (!collector.can_resume() || failure_count == max_consecutive_resume_failures) {
      co_return std::unexpected(
          Error{"its event stream ended before the result, and could not be resumed"});
    }
    co_await sleep_for(collector.resume_delay);
    const auto is_resumed = co_await resume_stream(stored, call.get_upstream(), collector);
    if (!is_resumed) co_return std::unexpected(is_resumed.error());
    failure_count = *is_resumed ? 0 : failure_count + 1;
  }
  co_return std::move(collector.events);
}

}  // namespace holdpoint::pipeline
