#include "gateway/pipeline/compressed_object.hpp"

#include <fmt/format.h>

#include "gateway/net/event_loop.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/serialization.hpp"

namespace holdpoint::pipeline {
namespace {

using secret_masking::RangeTrimmer;
using upstream::ResponseError;
using upstream::ResponseReader;

// An object of at most this size is checked completely before any of it is forwarded.
constexpr std::size_t max_withheld_bytes = std::size_t{1} << 20U;
// A decoder can consume a whole block, at most 128 KiB in zstd, before it outputs any of it.
constexpr std::size_t min_withheld_bytes = std::size_t{256} << 10U;
constexpr std::uint64_t decoded_bytes_per_yield = std::uint64_t{4} << 20U;
constexpr Duration scan_poll_interval = std::chrono::milliseconds(20);

bool has_secrets(const upstream::UpstreamCall& upstream_call) {
  const auto* const masker = upstream_call.get_masker();
  return masker != nullptr && masker->get_max_secret_size() > 0;
}

// The bytes [begin, end) of an object of `total_size` bytes.
struct ObjectPart {
  std::uint64_t begin, end, total_size;
};

std::optional<ObjectPart> parse_object_part(const http::ResponseHead& head) {
  const auto content_range = find_header(head.headers, "Content-Range");
  if (!content_range) {
    const auto size = head.content_length.value_or(0);
    return head.status == 200 ? std::optional(ObjectPart{0, size, size}) : std::nullopt;
  }
  const auto [unit, rest] = ascii::split_once(*content_range, ' ');
  const auto [range, total] = ascii::split_once(rest, '/');
  const auto [first, last] = ascii::split_once(range, '-');
  const auto begin = ascii::parse_integer<std::uint64_t>(first),
             last_index = ascii::parse_integer<std::uint64_t>(last),
             total_size = ascii::parse_integer<std::uint64_t>(total);
  if (unit != "bytes" || !begin || !last_index || !total_size || *last_index >= *total_size) {
    return std::nullopt;
  }
  return ObjectPart{*begin, *last_index + 1, *total_size};
}

// Identifies the object's version and the secrets to find in it. Empty without a strong ETag.
std::string build_scan_key(const RequestContext& call, upstream::UpstreamCall& upstream_call,
                           std::uint64_t total_size) {
  const auto get_header = [&](std::string_view name) {
    return find_header(upstream_call.get_stream().get_head().headers, name).value_or("");
  };
  const auto etag = get_header("ETag");
  if (etag.empty() || etag.starts_with("W/") || !has_secrets(upstream_call)) return {};
  return compute_sha256(serialize(upstream_call.get_credential()->header.value, call.target, etag,
                                  get_header("Last-Modified"), get_header("Content-Encoding"),
                                  std::to_string(total_size)));
}

ObjectRelayResult make_refetch(FetchMode mode) { return {.next_fetch = ObjectFetch{mode}}; }

ObjectRelayResult make_refusal(std::string message) {
  return {.error = ResponseError{.message = std::move(message)}};
}

// Waits until a concurrent scan has checked `end` bytes, or this call may scan. Each scan at least
// doubles the checked prefix, so that all ranges of an object together take linear time.
Task<ObjectRelayResult> plan_scan(RequestContext& call, std::string key, std::uint64_t end) {
  const auto cache = call.upstream->object_scans;
  while (cache->get_checked_size(key) < end) {
    if (cache->try_begin_scan(key)) {
      const auto end_scan = [cache, key](void* /*null*/) { cache->end_scan(key); };
      ObjectFetch fetch{FetchMode::scan_only, std::max(end, 2 * cache->get_checked_size(key)),
                        std::shared_ptr<void>(nullptr, end_scan)};
      co_return ObjectRelayResult{.next_fetch = std::move(fetch)};
    }
    co_await sleep_for(scan_poll_interval);
    if (call.stream.is_client_disconnected()) co_return ObjectRelayResult{};
  }
  co_return make_refetch(FetchMode::after_scan);
}

class ObjectRelay {
 public:
  // With `is_checked`, the body is forwarded without a scan. `scan_key` may be empty.
  ObjectRelay(RequestContext& call, upstream::UpstreamCall& upstream_call,
              std::unique_ptr<RangeTrimmer> trimmer, std::string scan_key, bool is_checked)
      : call_(call),
        server_(upstream_call.get_stream()),
        reader_(upstream_call, ResponseReader::UncheckedBody{}),
        trimmer_(std::move(trimmer)),
        scan_key_(std::move(scan_key)),
        decoder_(policy::parse_content_coding(server_.get_head().headers)
                     .value_or(policy::ContentCoding::gzip)),
        is_checked_(is_checked) {
    if (is_checked || !has_secrets(upstream_call)) return;
    encoded_scan_.emplace(*upstream_call.get_masker());
    decoded_scan_.emplace(*upstream_call.get_masker());
  }

  // An error or a secret only ends the scan, since it may be after the requested range.
  Task<ObjectRelayResult> scan_prefix(std::uint64_t size) {
    while (checked_size_ < size && !reader_.is_body_complete() && !has_found_secret()) {
      const auto error = co_await withhold_next_chunk();
      if (call_.stream.is_client_disconnected()) co_return ObjectRelayResult{};
      if (error) break;
      withheld_.clear();
    }
    co_return make_refetch(FetchMode::after_scan);
  }

  Task<ObjectRelayResult> relay_body() {
    for (bool is_finished = false; !is_finished && !call_.stream.is_client_disconnected();) {
      const auto error = co_await withhold_next_chunk();
      if (error) co_return ObjectRelayResult{.error = error};
      if (has_found_secret()) {
        if (!has_begun_) co_return make_refetch(FetchMode::decoded);
        co_return make_refusal("its compressed response contains a secret");
      }
      const bool is_last = reader_.is_body_complete();
      if (!is_last && withheld_.size() <= max_withheld_bytes) continue;

      const std::size_t released_size = withheld_.size() - (is_last ? 0 : min_withheld_bytes);
      std::expected<std::string_view, std::string> output =
          std::string_view(withheld_).substr(0, released_size);
      if (trimmer_) output = trimmer_->trim_chunk(*output, is_last);
      if (!output) co_return make_refusal(output.error());
      output_size_ += output->size();
      is_finished = is_last || (trimmer_ && trimmer_->get_content_length() == output_size_);
      if (is_finished || !output->empty()) {
        if (!std::exchange(has_begun_, true)) write_head();
        auto write =
            is_finished ? call_.stream.finish_body(*output) : call_.stream.flush_body(*output);
        is_finished |= !co_await std::move(write);
      }
      withheld_.erase(0, released_size);
    }
    co_return ObjectRelayResult{};
  }

 private:
  // Appends the next chunk to `withheld_`, and scans it both encoded and decoded.
  Task<std::optional<ResponseError>> withhold_next_chunk() {
    const auto chunk = reader_.read_available();
    if (!chunk) co_return chunk.error();
    const bool is_last = reader_.is_body_complete();
    if (chunk->empty() && !is_last) {
      const auto readable = co_await server_.wait_readable(call_.get_api().timeouts.read);
      if (readable) co_return std::nullopt;
      co_return ResponseError{true, server_.to_send_error(readable.error()).message};
    }
    const std::size_t offset = withheld_.size();
    received_size_ += chunk->size();
    std::string_view input = std::string_view(withheld_.append(*chunk)).substr(offset);
    if (is_checked_) co_return std::nullopt;
    if (encoded_scan_) encoded_scan_->mask_chunk(input, is_last);

    using Status = policy::Decompressor::Status;
    const auto max_bytes = call_.get_api().limits.max_response_bytes;
    for (Status status = Status::has_more_output; status == Status::has_more_output;) {
      decoded_.clear();
      status = decoder_.decompress_block(input, decoded_);
      if (status == Status::corrupt) {
        co_return ResponseError{.message = "its response is not validly compressed"};
      }
      if (decoded_scan_)
        decoded_scan_->mask_chunk(decoded_, is_last && status == Status::needs_input);
      decoded_size_ += decoded_.size();
      if (max_bytes && std::cmp_greater(decoded_size_, *max_bytes)) {
        co_return upstream::make_too_large_error(*max_bytes);
      }
      if (decoded_size_ % decoded_bytes_per_yield < decoded_.size()) {
        co_await sleep_for(Duration::zero());
        if (call_.stream.is_client_disconnected()) co_return ResponseError{};
      }
    }
    if (is_last && !decoder_.is_complete()) {
      co_return ResponseError{true, "the upstream's compressed response is truncated"};
    }
    if (!has_found_secret()) record_checked_size(is_last);
    co_return std::nullopt;
  }

  void record_checked_size(bool is_last) {
    if (!is_last && received_size_ <= min_withheld_bytes) return;
    checked_size_ = received_size_ - (is_last ? 0 : min_withheld_bytes);
    if (!scan_key_.empty())
      call_.upstream->object_scans->extend_checked_size(scan_key_, checked_size_);
  }

  [[nodiscard]] bool has_found_secret() const {
    return encoded_scan_ && decoded_scan_ &&
           (encoded_scan_->has_found_secret() || decoded_scan_->has_found_secret());
  }

  void write_head() {
    http::ServerStream& client = call_.stream;
    client.begin_response(trimmer_ ? trimmer_->get_status() : reader_.get_status(),
                          trimmer_ ? "" : reader_.get_reason());
    reader_.for_each_header(
        [&] { return get_api_url(call_); },
        [&](std::string_view name, std::string_view value) {
          if (trimmer_ && (trimmer_->is_stale_header(name) || upstream::is_checksum_header(name)))
            return;
          client.add_header(name, value);
        });
    if (trimmer_) {
      for (const auto& [name, value] : trimmer_->get_added_headers())
        client.add_header(name, value);
    }
    client.add_header("Via", upstream::via_value);
    client.end_head(trimmer_ ? trimmer_->get_content_length() : reader_.get_content_length());
  }

  RequestContext& call_;
  http::ClientStream& server_;
  ResponseReader reader_;
  std::unique_ptr<RangeTrimmer> trimmer_;  // null if the whole object is forwarded
  std::string scan_key_;
  policy::Decompressor decoder_;
  std::optional<secret_masking::MaskingStream> encoded_scan_, decoded_scan_;
  std::string withheld_, decoded_;
  std::uint64_t received_size_ = 0, checked_size_ = 0, decoded_size_ = 0, output_size_ = 0;
  bool is_checked_, has_begun_ = false;
};

}  // namespace

bool needs_object_relay(const RequestContext& call, upstream::UpstreamCall& upstream_call) {
  const http::ResponseHead& head = upstream_call.get_stream().get_head();
  return call.stream.get_method() == "GET" && call.body && upstream::is_stored_compressed(head) &&
         (has_secrets(upstream_call) ||
          (call.get_api().limits.max_response_bytes && head.status == 200));
}

Task<ObjectRelayResult> relay_compressed_object(RequestContext& call,
                                                upstream::UpstreamCall& upstream_call,
                                                const ObjectFetch& fetch) {
  using enum FetchMode;
  const http::ResponseHead& head = upstream_call.get_stream().get_head();
  const auto part = parse_object_part(head);
  const std::string key = part ? build_scan_key(call, upstream_call, part->total_size) : "";
  const bool is_whole = part && part->begin == 0 && part->end == part->total_size;
  const bool is_checked = part && !is_whole && !key.empty() &&
                          call.upstream->object_scans->get_checked_size(key) >= part->end;
  if (is_whole && fetch.mode == scan_only) {
    ObjectRelay scanner(call, upstream_call, nullptr, key, false);
    co_return co_await scanner.scan_prefix(fetch.scan_size);
  }
  if (!is_whole && !is_checked) {
    if (fetch.mode == scan_only || fetch.mode == from_start) {
      co_return make_refusal(
          "its response is a part of a compressed object, which cannot be checked for secrets");
    }
    if (fetch.mode == after_scan || !part || key.empty()) co_return make_refetch(from_start);
    upstream_call.get_stream().reset_stream();
    co_return co_await plan_scan(call, key, part->end);
  }
  // The trimmer selects bytes of the stored object, so it must treat them as not encoded.
  std::vector<HeaderView> headers(head.headers.begin(), head.headers.end());
  std::erase_if(headers,
                [](auto header) { return ascii::iequals(header.name, "Content-Encoding"); });
  const secret_masking::RangeRequest ranges("GET", call.stream.get_headers(), 0,
                                            upstream_call.get_masker());
  auto trimmer = RangeTrimmer::create_trimmer(ranges, head.status, headers);
  if (!trimmer) co_return make_refusal(trimmer.error());
  ObjectRelay relay(call, upstream_call, std::move(*trimmer), key, is_checked);
  co_return co_await relay.relay_body();
}

void widen_ranges_to_whole_object(http::OutboundRequest& request) {
  for (auto& [name, value] : request.headers) {
    if (ascii::to_lower(name).ends_with("range") && ascii::istarts_with(value, "bytes")) {
      value = "bytes=0-";
    }
  }
}

}  // namespace holdpoint::pipeline
