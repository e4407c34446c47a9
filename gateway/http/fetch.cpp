#include "gateway/http/fetch.hpp"

#include <fmt/format.h>

#include "gateway/http/client_stream.hpp"

namespace holdpoint::http {

Task<std::expected<Response, SendError>> fetch_response(const Request& request,
                                                        const FetchOptions& options) {
  const auto url = parse_url(request.target, options.trust);
  if (!url) co_return std::unexpected(SendError{.message = url.error().message});
  for (const auto& [name, value] : request.headers) {
    if (!is_valid_header_text(name) || !is_valid_header_text(value)) {
      co_return std::unexpected(SendError{.message = "a request header has a control character"});
    }
  }
  OutboundRequest outbound;
  outbound.method = request.method;
  outbound.authority = url->origin.authority;
  outbound.target = outbound.store_text(url->target.starts_with('/') ? "" : "/", url->target);
  outbound.add_headers(request.headers);
  // Web application firewalls block requests without a User-Agent.
  if (!find_header(request.headers, "User-Agent"))
    outbound.headers.push_back({"User-Agent", "holdpoint"});
  outbound.body = request.body;

  const auto stream =
      open_client_stream(url->origin, {options.connect_timeout, options.read_timeout});
  const auto sent = co_await stream->send_request(outbound, is_retryable_method(request.method));
  if (!sent) co_return std::unexpected(sent.error());
  const ResponseHead& head = stream->get_head();
  Response response{head.status, std::string(head.reason), copy_headers(head.headers)};
  while (!stream->is_body_complete()) {
    const auto chunk = stream->read_available();
    if (!chunk) co_return std::unexpected(stream->to_send_error(chunk.error()));
    if (response.body.size() + chunk->size() > options.max_response_bytes) {
      co_return std::unexpected(
          SendError{.possibly_sent = true,
                    .message = fmt::format("{} sent a response over {} bytes",
                                           url->origin.authority, options.max_response_bytes)});
    }
    response.body.append(*chunk);
    if (!chunk->empty() || stream->is_body_complete()) continue;
    const auto readable = co_await stream->wait_readable(options.read_timeout);
    if (!readable) co_return std::unexpected(stream->to_send_error(readable.error()));
  }
  co_return response;
}

}  // namespace holdpoint::http
