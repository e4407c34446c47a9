#include "gateway/pipeline/forward_request.hpp"

#include <fmt/format.h>

#include "gateway/approvals/freeze_table.hpp"
#include "gateway/pipeline/budget_steps.hpp"
#include "gateway/pipeline/call_spans.hpp"
#include "gateway/pipeline/forward_proxy.hpp"
#include "gateway/pipeline/mcp_steps.hpp"
#include "gateway/pipeline/outbound.hpp"
#include "gateway/protocols/url_filter.hpp"
#include "gateway/upstream/response_reader.hpp"
#include "policy/body/body_type.hpp"
#include "policy/body/form_guard.hpp"
#include "policy/body/multipart_guard.hpp"

namespace holdpoint::pipeline {
namespace {

// Decompressing a small input can produce output for seconds without waiting, so the relay yields
// to the loop after this many bytes.
constexpr std::size_t max_bytes_between_yields = std::size_t{4} << 20U;

// Streams an unbuffered request body, and fails if the body tries to override the method.
class UploadReader final : public http::BodyReader {
 public:
  explicit UploadReader(RequestContext& call)
      : call_(call), prefix_(call.stream.get_buffered_body()) {
    if (!call.multipart_boundary.empty()) multipart_guard_.emplace(call.multipart_boundary);
    const auto content_type = call.stream.get_header("Content-Type").value_or("");
    if (call.stream.get_method() == "POST" && policy::get_media_type(content_type).empty()) {
      form_guard_.emplace();
    }
    call.body_bytes = 0;
  }

  std::expected<std::string_view, http::ReadError> read_available() override {
    auto chunk = prefix_.empty() ? call_.stream.read_available() : std::exchange(prefix_, {});
    if (chunk && call_.shadow) call_.shadow->append_body(*chunk);
    if (!chunk) {
      error = http::to_http_error(chunk.error());
    } else if ((multipart_guard_ && !multipart_guard_->check_chunk(*chunk)) ||
               (form_guard_ && !form_guard_->check_chunk(*chunk))) {
      error = make_denial(
          "The body has a _method field, or a multipart header that cannot be read. The upload was "
          "aborted.");
      return std::unexpected(http::ReadError::malformed);
    } else {
      call_.body_bytes += chunk->size();
    }
    return chunk;
  }

  Task<std::expected<void, http::ReadError>> wait_readable(Duration /*timeout*/) override {
    const auto readable = co_await call_.stream.wait_readable(call_.stream.get_idle_timeout());
    if (!readable) error = http::to_http_error(readable.error());
    co_return readable;
  }

  [[nodiscard]] bool is_body_complete() const override {
    return prefix_.empty() && call_.stream.is_body_complete();
  }

  OptionalError error;  // if set, the upstream never received a complete request

 private:
  RequestContext& call_;
  std::string_view prefix_;
  std::optional<policy::MultipartGuard> multipart_guard_;
  std::optional<policy::FormGuard> form_guard_;
};

HttpError report_send_error(RequestContext& call, const http::SendError& error) {
  if (auto frozen = call.approval_service.get_freeze_table().check_caller(call.caller->principal)) {
    if (error.possibly_sent)
      frozen->message += " This call was aborted, and may have taken effect.";
    return std::move(*frozen);
  }
  if (error.is_address_forbidden) return make_forbidden_address_error(call, error);
  call.upstream_failed = true;
  const auto& timeouts = call.get_api().timeouts;
  if (!error.possibly_sent) {
    const auto limit = fmt::format(" (timeouts_ms.connect is {})", timeouts.connect.count());
    return {502, "upstream_failed",
            fmt::format("Not sent: {}{}.", error.message, error.timed_out ? limit : "")};
  }
  const std::string_view advice =
      http::is_retryable_method(call.stream.get_method())
          ? ""
          : " It may have acted on the call: check before repeating it.";
  if (!error.timed_out) {
    return {502, "outcome_unknown", fmt::format("{}.{}", error.message, advice)};
  }
  return {
      504, "upstream_timeout",
      fmt::format("{} (timeouts_ms.read is {}).{}", error.message, timeouts.read.count(), advice)};
}

HttpError report_response_error(RequestContext& call, const upstream::ResponseError& error,
                                int status) {
  if (error.is_truncated) {
    return report_send_error(call, {.possibly_sent = true, .message = error.message});
  }
  return {403, "reply_unavailable",
          fmt::format("The call was sent and the upstream answered {}, but {}. Do not repeat it.",
                      status, error.message)};
}

// Returns `error` if the response can still be replaced. Otherwise the response stays unfinished.
OptionalError abort_response(RequestContext& call, OptionalError error) {
  http::ServerStream& client = call.stream;
  if (!error || client.retract_response()) return error;
  call.upstream_failed &= !client.is_client_disconnected() && !client.is_draining();
  call.code = client.is_client_disconnected() ? "" : "reply_cut";
  return std::nullopt;
}

bool is_subscription(const RequestContext& call) {
  const auto& attributes = call.verdict.attributes;
  return call.stream.get_method() == "GET" ||
         (attributes.protocol == policy::Protocol::mcp &&
          attributes.rpc_method == "subscriptions/listen") ||
         (attributes.protocol == policy::Protocol::a2a &&
          attributes.rpc_method == "SubscribeToTask");
}

Task<OptionalError> relay_response(RequestContext& call, upstream::UpstreamCall& upstream_call,
                                   std::unique_ptr<protocols::ResponseFilter> filter) {
  http::ServerStream& client = call.stream;
  http::ClientStream& server = upstream_call.get_stream();
  const int status = server.get_head().status;
  upstream::ResponseReader response(upstream_call, call.get_api().limits.max_response_bytes,
                                    std::move(filter));
  if (const auto& error = response.get_head_error()) {
    co_return report_response_error(call, *error, status);
  }
  client.begin_response(response.get_status(), response.get_reason());
  response.for_each_header(
      [&] { return get_api_url(call); },
      [&](std::string_view name, std::string_view value) { client.add_header(name, value); });
  client.add_header("Via", upstream::via_value);
  client.end_head(response.get_content_length());

  // A client cancels an event stream by disconnecting, which the upstream must see at once. A
  // subscription never ends, so a drain aborts it and the client reconnects.
  const auto cancel_event_stream = [&] {
    if (client.is_client_disconnected() || is_subscription(call)) server.reset_stream();
  };
  std::optional<http::ServerStream::CancellationScope> cancellation;
  std::optional<Duration> idle_timeout;
  std::size_t bytes_since_yield = 0;
  OptionalError error;
  for (bool is_connected = true; is_connected && !error;) {
    const auto chunk = response.read_available();
    if (!chunk) {
      error = report_response_error(call, chunk.error(), status);
    } else if (response.is_body_complete()) {
      co_await client.finish_body(*chunk);
      co_return std::nullopt;
    } else if (!chunk->empty()) {
      is_connected = co_await client.write_body(*chunk);
      if (bytes_since_yield += chunk->size(); bytes_since_yield > max_bytes_between_yields) {
        bytes_since_yield = 0;
        co_await sleep_for(Duration::zero());
      }
    } else if (is_connected = co_await client.flush_body(); is_connected) {
      bytes_since_yield = 0;
      if (!idle_timeout) idle_timeout = response.get_idle_timeout(call.get_api().timeouts.read);
      if (!cancellation && server.is_request_written() && response.is_event_stream()) {
        cancellation.emplace(client, cancel_event_stream);
      }
      const auto readable = co_await server.wait_readable(*idle_timeout);
      if (!readable) error = report_send_error(call, server.to_send_error(readable.error()));
    }
  }
  co_return abort_response(call, std::move(error));
}

HttpError make_rate_limit_error(const upstream::RateLimiter::Exceeded& exceeded) {
  return {.status = 429,
          .code = "rate_limited",
          .message = "Not sent. " + exceeded.message,
          .retry_after = exceeded.retry_after.transform(
              [](Duration delay) { return std::chrono::ceil<std::chrono::seconds>(delay); })};
}

Task<OptionalError> acquire_credential(const RequestContext& call,
                                       upstream::UpstreamCall& upstream_call) {
  auto token = call.upstream->authenticator->get_user_token(*call.caller, call.stream.get_headers(),
                                                            call.now);
  if (!token) co_return to_http_error(token.error());
  const auto acquired = co_await upstream_call.acquire_credential(std::move(token->text), call.now);
  co_return acquired ? OptionalError() : to_http_error(acquired.error());
}

bool may_invalidate_replays(const RequestContext& call) {
  const auto method = call.stream.get_method();
  // In MCP, all calls share one path, and DELETE only ends a session.
  return (method == "PUT" || method == "PATCH" || method == "DELETE") &&
         call.get_api().protocol != policy::Protocol::mcp &&
         call.approval_service.may_invalidate_replays(call.caller->principal.tenant,
                                                      call.get_api().name, call.get_path());
}

std::unique_ptr<protocols::ResponseFilter> create_content_filter(const RequestContext& call,
                                                                 HeaderViews response_headers) {
  const auto& attributes = call.verdict.attributes;
  const policy::Api& api = call.get_api();
  const bool filters_messages =
      protocols::needs_response_filter(attributes, call.stream.get_method(), call.target);
  const bool rewrites_urls = protocols::needs_url_filter(api, call.target);
  if (!filters_messages && !rewrites_urls) return nullptr;
  const std::string api_url = get_api_url(call);
  const protocols::UrlMapping mapping{call.upstream->base_url.text, api_url};
  const auto is_callable = [&api](std::string_view tool) {
    return policy::may_call_tool(api, tool);
  };
  const auto content_type = find_header(response_headers, "Content-Type").value_or("");
  return protocols::chain_filters(
      filters_messages
          ? protocols::make_response_filter(attributes, content_type, mapping, is_callable)
          : nullptr,
      rewrites_urls ? protocols::make_url_filter(response_headers, mapping) : nullptr);
}

}  // namespace

std::unique_ptr<protocols::ResponseFilter> create_response_filter(const RequestContext& call,
                                                                  HeaderViews response_headers) {
  auto filter = create_content_filter(call, response_headers);
  if (call.get_api().protocol != policy::Protocol::mcp) return filter;
  return add_mcp_ownership_filter(call, response_headers, std::move(filter));
}

Task<OptionalError> forward_request(RequestContext& call, ObjectFetch fetch) {
  const FetchMode mode = fetch.mode;
  if (!call.stream.try_reserve_upstream_connection()) {
    co_return http::make_share_error(http::Resource::upstream_connections);
  }
  std::unique_ptr<UploadReader> upload;  // outlives `upstream_call`, which reads from it
  upstream::UpstreamCall upstream_call(*call.upstream, call.stream.get_method(), call.target,
                                       call.get_api().timeouts.read);
  if (mode == FetchMode::as_requested) {  // the gateway's own further requests are not charged
    const auto charged =
        upstream_call.charge_limits(call.caller->principal, call.control_headers.run);
    if (!charged) co_return make_rate_limit_error(charged.error());
  }
  if (!call.upstream->authenticator->is_fixed()) {
    if (auto error = co_await acquire_credential(call, upstream_call)) co_return error;
  }
  if (may_invalidate_replays(call)) {
    co_await call.approval_service.invalidate_replays(call.caller->principal.tenant,
                                                      call.get_api().name, call.get_path());
  }

  http::OutboundRequest& request = upstream_call.get_request();
  add_outbound_headers(call, request);
  if (call.get_api().protocol == policy::Protocol::mcp) strip_event_id_tag(request);
  if (call.is_upgrade) request.upgrade_protocol = "websocket";
  if (mode == FetchMode::scan_only || mode == FetchMode::from_start)
    widen_ranges_to_whole_object(request);
  if (call.body) {
    request.body = *call.body;
  } else {
    upload = std::make_unique<UploadReader>(call);
    request.streamed_body = upload.get();
    request.streamed_length = call.stream.get_head().content_length;
  }
  if (call.is_traced()) start_send_span(call, request);
  const auto& freeze_table = call.approval_service.get_freeze_table();
  if (auto frozen = freeze_table.check_caller(call.caller->principal)) co_return frozen;
  const approvals::FreezeWatch freeze_watch(call.caller->principal,
                                            [&] { upstream_call.get_stream().reset_stream(); });
  const auto sent =
      co_await upstream_call.send_request(!upload && http::is_retryable_method(request.method));
  if (call.is_traced()) record_send_span(call, upstream_call.get_stream().get_head().status);
  if (call.budget_charge) {
    co_await settle_budget_charge(
        call, sent ? !approvals::is_refundable_status(upstream_call.get_stream().get_head().status)
                   : sent.error().possibly_sent);
  }
  if (upload && upload->error) co_return upload->error;
  if (!sent) co_return report_send_error(call, sent.error());

  const http::ResponseHead& head = upstream_call.get_stream().get_head();
  if (head.status == 101) {
    co_await serve_websocket(call, upstream_call);
    co_return std::nullopt;
  }
  auto filter = create_response_filter(call, head.headers);
  if (filter || mode == FetchMode::decoded || !needs_object_relay(call, upstream_call)) {
    fetch.scan_guard.reset();
    co_return co_await relay_response(call, upstream_call, std::move(filter));
  }
  auto result = co_await relay_compressed_object(call, upstream_call, fetch);
  fetch.scan_guard.reset();
  if (result.error) {
    co_return abort_response(call, report_response_error(call, *result.error, head.status));
  }
  if (!result.next_fetch) co_return std::nullopt;
  upstream_call.get_stream().reset_stream();
  co_return co_await forward_request(call, std::move(*result.next_fetch));
}

}  // namespace holdpoint::pipeline
