#pragma once

#include <expected>
#include <memory>
#include <optional>
#include <string>

#include "gateway/protocols/links.hpp"
#include "gateway/protocols/response_filter.hpp"
#include "gateway/upstream/upstream_call.hpp"
#include "policy/body/decompressor.hpp"

namespace holdpoint::upstream {

struct ResponseError {
  bool is_truncated = false;  // otherwise the response must not be forwarded as it is
  std::string message;
};

ResponseError make_too_large_error(std::int64_t max_bytes);

// Whether `head` is that of an object which the upstream stores compressed. Its ETag, checksums and
// byte ranges refer to the compressed bytes.
bool is_stored_compressed(const http::ResponseHead& head);
// Whether the header `name` is a checksum of the body as the upstream sent it.
bool is_checksum_header(std::string_view name);

// Converts an upstream's response into what an agent may receive: decoded if it must be inspected,
// with secrets masked, limited in size, and filtered. Used for streamed and stored responses.
class ResponseReader {
 public:
  // `call` has received the response's head. `max_bytes` applies after decoding.
  ResponseReader(UpstreamCall& call, std::optional<std::int64_t> max_bytes,
                 std::unique_ptr<protocols::ResponseFilter> filter = nullptr);
  // Processes only the head. The caller must check the body for secrets.
  struct UncheckedBody {};
  ResponseReader(UpstreamCall& call, UncheckedBody);

  // Set if the head already shows that the response must not be forwarded.
  [[nodiscard]] const std::optional<ResponseError>& get_head_error() const { return head_error_; }
  [[nodiscard]] int get_status() const { return trimmer_ ? trimmer_->get_status() : head_.status; }
  [[nodiscard]] std::string_view get_reason() {
    return trimmer_ ? "" : mask_head_text(head_.reason, scratch_);
  }
  [[nodiscard]] std::optional<std::uint64_t> get_content_length() const {
    if (is_body_changed_) return std::nullopt;
    return trimmer_ ? trimmer_->get_content_length() : head_.content_length;
  }
  [[nodiscard]] bool is_event_stream() const;
  // Returns `read_timeout`, or a longer one for an event stream.
  [[nodiscard]] Duration get_idle_timeout(Duration read_timeout) const;

  // Calls `visit(name, value)` for each header to forward. `get_api_url()` returns the URL that
  // replaces the base URL in links.
  template <class GetApiUrl, class Visit>
  void for_each_header(GetApiUrl get_api_url, Visit visit) {
    std::string name_scratch;
    for (const auto& header : head_.headers) {
      if (!is_forwarded(header.name)) continue;
      const auto name = mask_head_text(header.name, name_scratch);
      const auto value = mask_head_text(header.value, scratch_);
      std::optional<std::string> rewritten;
      if (has_weak_etag_ && ascii::iequals(name, "ETag") && !value.starts_with("W/")) {
        rewritten = "W/" + std::string(value);
      } else if (protocols::is_link_header(name, value)) {
        if (const std::string api_url = get_api_url(); api_url != base_url_) {
          rewritten = protocols::rewrite_links(name, value, {base_url_, api_url});
        }
      }
      visit(name, rewritten ? std::string_view(*rewritten) : value);
    }
    if (!trimmer_) return;
    for (const auto& [name, value] : trimmer_->get_added_headers()) visit(name, value);
  }

  // As in BodyReader. If the chunk is empty and the body is incomplete, wait on the call's stream.
  [[nodiscard]] std::expected<std::string_view, ResponseError> read_available();
  [[nodiscard]] bool is_body_complete() const { return is_complete_; }
  // Buffers the whole body. The error completes the sentence "The upstream answered, but ...".
  Task<Expected<std::string>> read_body(Duration read_timeout, Duration total_timeout);

 private:
  [[nodiscard]] bool is_forwarded(std::string_view name) const;
  std::string_view mask_head_text(std::string_view text, std::string& scratch) const {
    return head_has_secret_ ? masker_->mask_text(text, scratch) : text;
  }
  std::optional<ResponseError> prepare_body(std::string_view method,
                                            const secret_masking::RangeRequest& ranges);
  std::expected<std::string_view, ResponseError> read_decoded();
  std::expected<std::string_view, ResponseError> transform_chunk(std::string_view chunk);

  http::ClientStream& stream_;
  const http::ResponseHead& head_;
  std::string_view base_url_;
  const secret_masking::SecretMasker* masker_;
  std::optional<std::int64_t> max_bytes_;
  std::unique_ptr<protocols::ResponseFilter> filter_;
  std::unique_ptr<secret_masking::RangeTrimmer> trimmer_;
  std::optional<policy::Decompressor> decoder_;
  std::optional<secret_masking::MaskingStream> masking_;
  std::optional<ResponseError> head_error_;
  std::string_view undecoded_;
  std::string scratch_, filtered_;
  std::uint64_t body_size_ = 0;
  bool head_has_secret_ = false;
  bool is_body_changed_ = false;  // decoded or filtered; for HEAD, whether a GET's body would be
  bool has_weak_etag_ = false;
  bool connection_lists_headers_ = false;
  bool decoder_has_output_ = false, decoder_has_started_ = false;
  bool is_complete_ = false;
};

}  // namespace holdpoint::upstream
