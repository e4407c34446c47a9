#include "gateway/upstream/response_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "gateway/net/deadline.hpp"
#include "policy/body/body_type.hpp"

namespace holdpoint::upstream {
namespace {

// Alt-Svc is included because it would direct the client around the gateway.
constexpr auto hop_by_hop_headers = std::to_array<std::string_view>(
    {"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
     "TE", "Trailer", "Upgrade", "Alt-Svc"});
constexpr auto checksum_headers = std::to_array<std::string_view>(
    {"Content-MD5", "Content-Digest", "Repr-Digest", "Digest", "x-amz-crc32", "x-goog-hash",
     "x-ms-content-crc64", "x-ms-blob-content-md5"});

bool contains_name(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::any_of(names, [&](auto listed) { return ascii::iequals(name, listed); });
}

bool has_event_stream(const http::ResponseHead& head) {
  const auto type = find_header(head.headers, "Content-Type").value_or("");
  return ascii::iequals(policy::get_media_type(type), "text/event-stream");
}

std::unexpected<ResponseError> make_refusal(std::string message) {
  return std::unexpected(ResponseError{.message = std::move(message)});
}

}  // namespace

bool is_stored_compressed(const http::ResponseHead& head) {
  if (head.status != 200 && head.status != 206) return false;
  const auto coding = policy::parse_content_coding(head.headers);
  if (!coding || *coding == policy::ContentCoding::identity || has_event_stream(head)) return false;
  return head.status == 206 || find_header(head.headers, "Accept-Ranges") == "bytes" ||
         !find_header(head.headers, "ETag").value_or("W/").starts_with("W/");
}

bool is_checksum_header(std::string_view name) {
  return contains_name(checksum_headers, name) || ascii::istarts_with(name, "x-amz-checksum-") ||
         ascii::istarts_with(name, "x-checksum-");
}

ResponseReader::ResponseReader(UpstreamCall& call, UncheckedBody)
    : stream_(call.get_stream()),
      head_(stream_.get_head()),
      base_url_(call.get_upstream().base_url.text),
      masker_(call.get_masker()) {
  head_has_secret_ =
      masker_ != nullptr && masker_->mask_text(head_.text, scratch_).data() != head_.text.data();
  for (const auto& [name, value] : head_.headers) {
    connection_lists_headers_ |= ascii::iequals(name, "Connection") &&
                                 !ascii::iequals(value, "keep-alive") &&
                                 !ascii::iequals(value, "close");
  }
}

ResponseReader::ResponseReader(UpstreamCall& call, std::optional<std::int64_t> max_bytes,
                               std::unique_ptr<protocols::ResponseFilter> filter)
    : ResponseReader(call, UncheckedBody{}) {
  max_bytes_ = max_bytes;
  filter_ = std::move(filter);
  if (masker_ != nullptr && masker_->get_max_secret_size() > 0) masking_.emplace(*masker_);
  head_error_ = prepare_body(call.get_request().method, call.get_ranges());
}

std::optional<ResponseError> ResponseReader::prepare_body(
    std::string_view method, const secret_masking::RangeRequest& ranges) {
  auto trimmer = secret_masking::RangeTrimmer::create_trimmer(ranges, head_.status, head_.headers);
  if (!trimmer) return ResponseError{.message = std::move(trimmer.error())};
  trimmer_ = std::move(*trimmer);
  // The response to HEAD has the headers that a GET would get.
  const bool is_head = method == "HEAD" && head_.status == 200;
  if (stream_.is_body_complete() && !is_head) {
    filter_.reset();
    return std::nullopt;
  }
  if (!masking_ && !max_bytes_ && !filter_) return std::nullopt;
  // A part of a compressed body cannot be decoded, so `max_bytes_` applies to its encoded size.
  const auto coding = head_.status == 206 && !masking_ && !filter_
                          ? policy::ContentCoding::identity
                          : policy::parse_content_coding(head_.headers);
  const bool is_decoded = coding && *coding != policy::ContentCoding::identity &&
                          (filter_ || !is_head || !is_stored_compressed(head_));
  is_body_changed_ = is_decoded || filter_;
  // In the response to a write, and in a filtered one, the ETag is needed for a later If-Match.
  has_weak_etag_ = is_decoded && !filter_ && (is_head || method == "GET");
  if (is_head) {
    filter_.reset();
    return std::nullopt;
  }
  if (!coding) {
    return ResponseError{.message =
                             "its response has a Content-Encoding that the gateway cannot inspect"};
  }
  if (is_decoded) decoder_.emplace(*coding);
  if (!decoder_ && !trimmer_ && max_bytes_ &&
      std::cmp_greater(head_.content_length.value_or(0), *max_bytes_)) {
    return make_too_large_error(*max_bytes_);
  }
  return std::nullopt;
}

bool ResponseReader::is_event_stream() const { return has_event_stream(head_); }

Duration ResponseReader::get_idle_timeout(Duration read_timeout) const {
  return is_event_stream() ? std::max<Duration>(read_timeout, std::chrono::minutes(5))
                           : read_timeout;
}

bool ResponseReader::is_forwarded(std::string_view name) const {
  if (contains_name(hop_by_hop_headers, name) || ascii::istarts_with(name, "Holdpoint-") ||
      ((is_body_changed_ || trimmer_) && is_checksum_header(name)) ||
      (is_body_changed_ &&
       (ascii::iequals(name, "Content-Encoding") || ascii::iequals(name, "Accept-Ranges"))) ||
      (trimmer_ && trimmer_->is_stale_header(name))) {
    return false;
  }
  if (!connection_lists_headers_) return true;
  bool is_listed = false;
  for (const auto& header : head_.headers) {
    if (!ascii::iequals(header.name, "Connection")) continue;
    ascii::for_each_item(header.value, ',',
                         [&](auto item) { is_listed |= ascii::iequals(item, name); });
  }
  // A body that is forwarded undecoded is unreadable without its Content-Encoding.
  return !is_listed || ascii::iequals(name, "Content-Encoding");
}

ResponseError make_too_large_error(std::int64_t max_bytes) {
  return {.message = fmt::format("its response is over this API's limits.max_response_bytes of {}",
                                 max_bytes)};
}

std::expected<std::string_view, ResponseError> ResponseReader::read_decoded() {
  scratch_.clear();
  while (scratch_.empty()) {
    if (!decoder_has_output_) {
      const auto chunk = stream_.read_available();
      if (!chunk) {
        return std::unexpected(ResponseError{true, stream_.to_send_error(chunk.error()).message});
      }
      if (!decoder_ || chunk->empty()) return *chunk;
      undecoded_ = *chunk;
      decoder_has_started_ = true;
    }
    const auto status = decoder_->decompress_block(undecoded_, scratch_);
    if (status == policy::Decompressor::Status::corrupt) {
      return make_refusal("its response is not validly compressed");
    }
    decoder_has_output_ = status == policy::Decompressor::Status::has_more_output;
  }
  return std::string_view(scratch_);
}

std::expected<std::string_view, ResponseError> ResponseReader::transform_chunk(
    std::string_view chunk) {
  if (masking_) chunk = masking_->mask_chunk(chunk, is_complete_);
  if (trimmer_) {
    auto trimmed = trimmer_->trim_chunk(chunk, is_complete_);
    if (!trimmed) return make_refusal(std::move(trimmed.error()));
    chunk = *trimmed;
  }
  body_size_ += chunk.size();
  if (max_bytes_ && std::cmp_greater(body_size_, *max_bytes_)) {
    return std::unexpected(make_too_large_error(*max_bytes_));
  }
  if (!filter_) return chunk;
  filtered_.clear();
  if (!filter_->write_chunk(chunk, filtered_)) {
    return make_refusal("its response is too large for the gateway to rewrite");
  }
  if (is_complete_) filter_->finish_body(filtered_);
  return std::string_view(filtered_);
}

std::expected<std::string_view, ResponseError> ResponseReader::read_available() {
  for (;;) {
    auto chunk = read_decoded();
    if (!chunk) return chunk;
    is_complete_ = stream_.is_body_complete() && !decoder_has_output_;
    if (chunk->empty() && !is_complete_) return chunk;
    if (is_complete_ && decoder_has_started_ && !decoder_->is_complete()) {
      return std::unexpected(
          ResponseError{true, "the upstream's compressed response is truncated"});
    }
    chunk = transform_chunk(*chunk);
    if (!chunk || !chunk->empty() || is_complete_) return chunk;
  }
}

Task<Expected<std::string>> ResponseReader::read_body(Duration read_timeout,
                                                      Duration total_timeout) {
  if (head_error_) co_return std::unexpected(Error{head_error_->message});
  const Deadline deadline(total_timeout);
  for (std::string body;;) {
    const auto chunk = read_available();
    if (!chunk) co_return std::unexpected(Error{chunk.error().message});
    body.append(*chunk);
    if (is_complete_) co_return body;
    if (!chunk->empty()) continue;
    const auto readable = co_await stream_.wait_readable(get_idle_timeout(read_timeout));
    if (readable && !deadline.has_passed()) continue;
    const auto error = readable ? http::ReadError::timed_out : readable.error();
    co_return std::unexpected(Error{stream_.to_send_error(error).message});
  }
}

}  // namespace holdpoint::upstream
