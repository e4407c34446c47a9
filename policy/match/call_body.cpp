#include "policy/match/call_body.hpp"

#include "policy/protocols/aws.hpp"

namespace holdpoint::policy {

std::expected<BodyView, HttpError> decode_call_body(const Api& api, HeaderViews headers,
                                                    std::string_view raw, std::size_t max_bytes) {
  if (!api.is_s3()) return BodyView::decode_body(headers, raw, max_bytes);
  SharedBytes chunk_data;
  if (find_header(headers, "X-Amz-Content-Sha256") == "STREAMING-UNSIGNED-PAYLOAD-TRAILER") {
    auto decoded = decode_aws_chunks(raw);
    if (!decoded) {
      return std::unexpected(
          HttpError::make_malformed("The body's aws-chunked framing is invalid."));
    }
    chunk_data = make_shared_bytes(std::move(*decoded));
    raw = *chunk_data;
  }
  const HeaderView content_type{"Content-Type", find_header(headers, "Content-Type").value_or("")};
  auto body = BodyView::decode_body({&content_type, 1}, raw, max_bytes);
  if (!body) body = BodyView::decode_body({}, raw, max_bytes);
  if (body) body->retain_bytes(std::move(chunk_data));
  return body;
}

}  // namespace holdpoint::policy
