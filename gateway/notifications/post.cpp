#include "gateway/notifications/post.hpp"

#include <algorithm>
#include <utility>

#include "gateway/http/fetch.hpp"
#include "gateway/http/http_date.hpp"

namespace holdpoint::notifications {

Task<std::expected<Response, DeliveryError>> post_json(const NotificationChannels& channels,
                                                       std::string url, Headers headers,
                                                       std::string json) {
  headers.push_back({"Content-Type", "application/json; charset=utf-8"});
  const Request request{"POST", std::move(url), std::move(headers), std::move(json)};
  const http::FetchOptions options{.trust = channels.trust, .read_timeout = delivery_timeout};
  auto response = co_await http::fetch_response(request, options);
  if (!response) co_return std::unexpected(DeliveryError{response.error().message});
  if (response->status / 100 == 2) co_return std::move(*response);
  co_return std::unexpected(DeliveryError{
      "HTTP status " + std::to_string(response->status),
      std::min<Duration>(http::parse_retry_after(response->headers), std::chrono::hours(1)),
      response->status == 410 ? DeliveryError::Kind::gone : DeliveryError::Kind::transient});
}

}  // namespace holdpoint::notifications
