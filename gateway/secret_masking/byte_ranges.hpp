#pragma once

#include <cstdint>
#include <expected>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gateway/secret_masking/secret_masker.hpp"
#include "policy/base/message.hpp"

// A byte range could contain a part of a secret, which the masker would not recognize. So each
// requested range is widened by a margin, and the response is masked and then trimmed.
namespace holdpoint::secret_masking {

// The half-open interval [begin, end).
struct ByteRange {
  std::uint64_t begin = 0, end = 0;
  auto operator<=>(const ByteRange&) const = default;
};

// The byte ranges of one request. Allocates nothing if it has none.
class RangeRequest {
 public:
  RangeRequest() = default;
  // With a null `masker`, the request and its response are left unchanged.
  RangeRequest(std::string_view method, HeaderViews headers, std::uint64_t body_size,
               const SecretMasker* masker);

  // The value to send upstream for a header of the request.
  std::string_view rewrite_header(std::string_view name, std::string_view value) const {
    return widened_value_.empty() ? value : get_widened_header(name, value);
  }

 private:
  friend class RangeTrimmer;
  std::string_view get_widened_header(std::string_view name, std::string_view value) const;
  bool parse_ranges(std::string_view value);
  std::string format_widened_ranges() const;

  std::uint64_t margin_ = 0;  // 0 if responses need no check
  bool accepts_vendor_headers_ = false;
  std::vector<ByteRange> ranges_;
  std::uint64_t suffix_size_ = 0;  // of the longest range of the form "-N"
  std::string widened_value_;
};

// Converts the response to a widened request into the response to the original request.
class RangeTrimmer {
 public:
  // Returns null if the response needs no change. Returns an error, which completes the sentence
  // "The upstream answered, but ...", for partial content that cannot be masked.
  static std::expected<std::unique_ptr<RangeTrimmer>, std::string> create_trimmer(
      const RangeRequest& request, int status, HeaderViews headers);

  explicit RangeTrimmer(RangeRequest request) : request_(std::move(request)) {}

  int get_status() const { return status_; }
  std::optional<std::uint64_t> get_content_length() const { return content_length_; }
  // Whether a header of the upstream is replaced. Checksums must be dropped too.
  bool is_stale_header(std::string_view name) const;
  const Headers& get_added_headers() const { return added_headers_; }

  // Takes the next chunk of the masked body. The result is valid until the next call. An error
  // means that the body does not match its Content-Range.
  std::expected<std::string_view, std::string> trim_chunk(std::string_view chunk, bool is_last);

 private:
  enum class Mode : std::uint8_t { whole_body, single_part, multipart };

  bool begin_part(std::string_view content_range);
  std::expected<void, std::string> prepare_single_part(HeaderViews headers);
  void begin_multipart_output();
  bool consume_part_header(std::string_view& chunk);
  void consume_part_content(std::string_view& chunk);

  RangeRequest request_;
  int status_ = 206;
  std::optional<std::uint64_t> content_length_;
  Headers added_headers_;
  Mode input_mode_ = Mode::single_part;
  std::string output_boundary_;  // empty unless the output is multipart/byteranges
  std::string content_type_, part_header_, output_;
  ByteRange unread_;                         // the rest of the upstream's current part
  std::optional<std::uint64_t> total_size_;  // of the whole representation
  std::vector<ByteRange> pending_ranges_;    // to forward from the current part, descending
  std::vector<std::uint64_t> forwarded_begins_;
};

}  // namespace holdpoint::secret_masking
