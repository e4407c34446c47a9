#include "gateway/http/server_stream.hpp"

#include <fmt/format.h>

#include "gateway/net/deadline.hpp"

namespace holdpoint::http {
namespace {

// A buffered body has `idle_timeout` of waiting time. Each byte restores this much, up to that
// maximum, so an early burst does not pay for a later trickle.
constexpr Duration time_per_body_byte(1);

std::unexpected<HttpError> make_too_large_error(std::size_t max_size) {
  return std::unexpected(HttpError::make_body_too_large(
      fmt::format("The request body is over the limit of {} bytes.", max_size)));
}

}  // namespace

HttpError to_http_error(ReadError error) {
  switch (error) {
    case ReadError::timed_out:
      return {408, "request_timeout", "The request did not arrive in time."};
    case ReadError::head_too_large:
      return {431, "headers_too_large",
              fmt::format("The request's headers are over the limit of {} bytes, of {} fields, or "
                          "of {} bytes in Connection.",
                          max_head_bytes, max_head_fields, max_connection_bytes)};
    case ReadError::ambiguous_framing:
      return HttpError::make_malformed(
          "The body's length is ambiguous. Send one Content-Length, or Transfer-Encoding: "
          "chunked on HTTP/1.1, and not both.");
    case ReadError::malformed:
      return HttpError::make_malformed("The request is not valid HTTP/1.1.");
    default:
      return HttpError::make_malformed("The connection ended before the request was complete.");
  }
}

Task<std::expected<std::string_view, HttpError>> ServerStream::buffer_body(std::size_t min_size,
                                                                           std::size_t max_size) {
  const std::uint64_t declared_size = head_.content_length.value_or(0);
  if (declared_size > max_size || body_.size() > max_size) co_return make_too_large_error(max_size);
  Duration remaining_wait = idle_timeout_;
  while (!is_body_complete() && body_.size() < min_size) {
    const auto chunk = read_available();
    if (!chunk) co_return std::unexpected(to_http_error(chunk.error()));
    if (body_.size() + chunk->size() > max_size) co_return make_too_large_error(max_size);
    if (!try_grow_body(body_.size() + chunk->size(), head_.content_length.value_or(max_size))) {
      drop_body();
      co_return std::unexpected(make_share_error(Resource::buffer_bytes));
    }
    body_.append(*chunk);
    remaining_wait =
        std::min<Duration>(idle_timeout_, remaining_wait + time_per_body_byte * chunk->size());
    if (!chunk->empty() || is_body_complete()) continue;

    const Deadline deadline(remaining_wait);
    const auto readable = co_await wait_readable(remaining_wait);
    if (!readable) co_return std::unexpected(to_http_error(readable.error()));
    remaining_wait = deadline.get_remaining();
  }
  co_return std::string_view(body_);
}

// Capacity follows the bytes received and not Content-Length, and all of it is reserved.
bool ServerStream::try_grow_body(std::size_t size, std::size_t max_size) {
  if (size <= body_.capacity()) return true;
  const std::size_t capacity =
      std::max(size, std::min({body_.capacity() * 2, max_size, get_max_reservable_memory()}));
  if (!try_reserve_memory(capacity)) return false;
  std::string grown;  // body_.reserve() could round the capacity up
  try {
    grown.reserve(capacity);
  } catch (const std::bad_alloc&) {
    return false;
  }
  body_ = std::move(grown.append(body_));
  return true;
}

bool ServerStream::try_assign_caller(std::string_view tenant, std::string_view name) {
  if (!account_ || !account_->is_for(tenant, name)) {
    auto account = resources_.get_account(tenant, name);
    for (Reservation* reservation : {&connection_, &upstream_connection_, &memory_}) {
      reservation->set_account(account.get());
    }
    account_ = std::move(account);
  }
  return connection_.grow_to(1);
}

void ServerStream::drop_body() {
  constexpr std::size_t max_retained_capacity = 1024;
  body_.clear();
  if (body_.capacity() > max_retained_capacity) body_.shrink_to_fit();
  memory_.release();
}

Task<bool> ServerStream::send_response(const Response& response) {
  const std::string_view reason = response.reason;
  begin_response(response.status, is_valid_header_text(reason) ? reason : "");
  for (const auto& [name, value] : response.headers) {
    if (is_valid_header_text(name) && is_valid_header_text(value)) add_header(name, value);
  }
  // A stored response to HEAD has no body from which to compute Content-Length.
  const bool is_length_unknown = response.body.empty() && get_method() == "HEAD";
  end_head(is_length_unknown ? std::nullopt : std::optional(response.body.size()));
  return finish_body(response.body);
}

}  // namespace holdpoint::http
