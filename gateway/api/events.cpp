#include <string>

#include "gateway/api/api_request.hpp"
#include "gateway/approvals/approval_service.hpp"
#include "gateway/approvals/freeze_table.hpp"
#include "gateway/net/channel.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::api {
namespace {

// Keeps proxies from closing an idle stream.
constexpr Duration heartbeat_interval = std::chrono::seconds(15);
// A client with more unsent events gets a `resync` event in their place.
constexpr std::size_t max_unsent_events = 10'000;
constexpr std::string_view resync_event = "event: resync\ndata: {}\n\n";

void append_event(std::string& text, const approvals::ApprovalChange& change) {
  if (change.id.empty()) {
    text += resync_event;
    return;
  }
  text += "event: approval\ndata: ";
  JsonWriter out(text);
  out.begin_object()
      .write_field("approval_id", change.id)
      .write_field("status", to_string(change.status));
  out.end_object();
  text += "\n\n";
}

// Returns the queued events, or a heartbeat comment.
Task<std::string> read_next_events(Channel<approvals::ApprovalChange>& changes) {
  std::string text;
  const bool is_overflowed = changes.size() > max_unsent_events;
  do {
    const auto change = co_await changes.receive(heartbeat_interval);
    if (!change) co_return ":\n\n";
    if (!is_overflowed) append_event(text, *change);
  } while (changes.size() > 0);
  co_return is_overflowed ? std::string(resync_event) : text;
}

}  // namespace

Task<ApiResult> stream_events(ApiRequest& api_request) {
  http::ServerStream& stream = api_request.stream;
  Channel<approvals::ApprovalChange> changes;
  const http::ServerStream::CancellationScope cancellation(stream, [&] { changes.close(); });
  const approval::Principal watcher = api_request.principal;
  const approvals::FreezeWatch freeze_watch(watcher, [&] { changes.close(); });
  const approvals::Subscription subscription =
      api_request.routes.get_approval_service().subscribe_to_changes(watcher, "",
                                                                     changes.make_sender());

  stream.begin_response(200);
  stream.add_header("Content-Type", "text/event-stream");
  stream.add_header("Cache-Control", "no-store");
  stream.add_header("X-Accel-Buffering", "no");
  stream.end_head();
  for (std::string text = ":\n\n";;) {
    const bool delivered = co_await stream.flush_body(text);
    if (!delivered) break;
    text = co_await read_next_events(changes);
    if (changes.is_closed()) break;
    // The stream must not outlive the credential, nor the roles that it had.
    const auto authenticated = co_await authenticate_request(api_request);
    if (!authenticated || api_request.principal != watcher) break;
  }
  co_await stream.finish_body();
  co_return Response();
}

}  // namespace holdpoint::api
