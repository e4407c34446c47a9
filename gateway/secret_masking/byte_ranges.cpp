#include "gateway/secret_masking/byte_ranges.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <ranges>

#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/body/decompressor.hpp"

namespace holdpoint::secret_masking {
namespace {

// The end of an open range. Larger offsets are clamped to it, so sums cannot overflow.
constexpr std::uint64_t unbounded = std::uint64_t{1} << 62U;
// The margin covers an echo with this many bytes for each byte of the secret.
constexpr std::uint64_t max_expansion = 64, margin_alignment = 4096;
constexpr std::size_t max_range_count = 100, max_part_header_size = 16 << 10;

bool is_range_header(std::string_view name, bool accepts_vendor_headers) {
  constexpr std::string_view suffix = "range";
  if (name.size() < suffix.size() || !ascii::iequals(name.substr(name.size() - 5), suffix)) {
    return false;
  }
  return name.size() == suffix.size() ||
         (accepts_vendor_headers && !ascii::iequals(name, "If-Range") &&
          !ascii::iequals(name, "Content-Range"));
}

// `digits` is empty for an omitted offset.
std::uint64_t parse_offset(const std::string& digits) {
  return std::min(ascii::parse_integer<std::uint64_t>(digits).value_or(unbounded), unbounded);
}

// Sorts `ranges`, and merges those that overlap.
void merge_ranges(std::vector<ByteRange>& ranges) {
  std::ranges::sort(ranges);
  std::vector<ByteRange> merged;
  for (const ByteRange range : ranges) {
    if (merged.empty() || range.begin >= merged.back().end) merged.push_back(range);
    merged.back().end = std::max(merged.back().end, range.end);
  }
  ranges = std::move(merged);
}

std::string format_content_range(ByteRange range, std::optional<std::uint64_t> total_size) {
  return fmt::format("bytes {}-{}/{}", range.begin, range.end - 1,
                     total_size ? std::to_string(*total_size) : "*");
}

std::unexpected<std::string> make_partial_content_error(std::string_view cause) {
  return std::unexpected(
      fmt::format("its response is partial content that cannot be checked for secrets: {}", cause));
}

}  // namespace

RangeRequest::RangeRequest(std::string_view method, HeaderViews headers, std::uint64_t body_size,
                           const SecretMasker* masker) {
  if (masker == nullptr || masker->get_max_secret_size() == 0 || method == "HEAD") return;
  margin_ =
      (masker->get_max_secret_size() * max_expansion / margin_alignment + 1) * margin_alignment;
  // With other methods, storage APIs use these headers for the position of a write.
  accepts_vendor_headers_ = method == "GET";
  if (!accepts_vendor_headers_ && method != "POST") return;
  bool has_ranges = false;
  for (const auto& [name, value] : headers) {
    if (!is_range_header(name, accepts_vendor_headers_)) continue;
    // A vendor's header, such as x-ms-range, takes precedence over Range.
    if (!has_ranges || !ascii::iequals(name, "Range")) has_ranges |= parse_ranges(value);
  }
  const bool is_upload = method == "POST" && ranges_.size() == 1 && suffix_size_ == 0 &&
                         ranges_.front().end - ranges_.front().begin == body_size;
  if (has_ranges && !is_upload) widened_value_ = format_widened_ranges();
}

bool RangeRequest::parse_ranges(std::string_view value) {
  static const RE2 syntax(R"((\d*)\s*-\s*(\d*))");
  const auto [unit, list] = ascii::split_once(value, '=');
  bool is_valid = ascii::iequals(ascii::trim(unit), "bytes");
  std::vector<ByteRange> ranges;
  std::uint64_t suffix_size = 0;
  ascii::for_each_item(list, ',', [&](std::string_view item) {
    std::string first, last;
    is_valid = is_valid && RE2::FullMatch({item.data(), item.size()}, syntax, &first, &last) &&
               (first.empty() ? !last.empty() : parse_offset(first) <= parse_offset(last));
    if (first.empty()) {
      suffix_size = std::max(suffix_size, parse_offset(last));
    } else {
      ranges.push_back({parse_offset(first), parse_offset(last) + 1});
    }
  });
  if (!is_valid || (ranges.empty() && suffix_size == 0) || ranges.size() > max_range_count) {
    return false;
  }
  ranges_ = std::move(ranges);
  suffix_size_ = suffix_size;
  return true;
}

std::string RangeRequest::format_widened_ranges() const {
  std::vector<ByteRange> widened;
  widened.reserve(ranges_.size());
  for (const auto [begin, end] : ranges_) {
    widened.push_back({begin - std::min(begin, margin_), end + margin_});
  }
  merge_ranges(widened);
  std::string value = "bytes=";
  for (const auto [begin, end] : widened) {
    value += fmt::format("{}-{},", begin, end > unbounded ? "" : std::to_string(end - 1));
  }
  if (suffix_size_ > 0) value += fmt::format("-{},", suffix_size_ + margin_);
  value.pop_back();
  return value;
}

std::string_view RangeRequest::get_widened_header(std::string_view name,
                                                  std::string_view value) const {
  // A part of a compressed body cannot be decompressed.
  if (ascii::iequals(name, "Accept-Encoding")) return "identity";
  const bool is_byte_range =
      is_range_header(name, accepts_vendor_headers_) && ascii::istarts_with(value, "bytes");
  return is_byte_range ? widened_value_ : value;
}

std::expected<std::unique_ptr<RangeTrimmer>, std::string> RangeTrimmer::create_trimmer(
    const RangeRequest& request, int status, HeaderViews headers) {
  const bool is_widened = !request.widened_value_.empty();
  if (request.margin_ == 0 || (status != 206 && !(status == 200 && is_widened))) return nullptr;
  const auto content_range = find_header(headers, "Content-Range").value_or("");
  const bool is_multipart = ascii::istarts_with(find_header(headers, "Content-Type").value_or(""),
                                                "multipart/byteranges");
  const bool has_byte_range = ascii::istarts_with(content_range, "bytes");
  // Pagination uses these headers with other units, such as "items".
  if (!has_byte_range && (status == 200 || (!is_widened && !is_multipart))) return nullptr;
  // The parts of an S3 object, read by partNumber, have boundaries that the caller cannot move.
  if (!is_widened && find_header(headers, "x-amz-mp-parts-count")) return nullptr;

  auto trimmer = std::make_unique<RangeTrimmer>(request);
  const bool is_compressed =
      policy::parse_content_coding(headers) != policy::ContentCoding::identity;
  if (!has_byte_range && is_multipart && is_widened && !is_compressed) {
    trimmer->input_mode_ = Mode::multipart;
    trimmer->begin_multipart_output();
    return trimmer;
  }
  if (!trimmer->begin_part(content_range)) {
    return make_partial_content_error("expected one Content-Range of the form bytes 0-99/1000");
  }
  if (trimmer->unread_.begin == 0 && trimmer->unread_.end == trimmer->total_size_) {
    if (!is_widened) return nullptr;
    if (is_compressed) {
      trimmer->status_ = 200;
      trimmer->input_mode_ = Mode::whole_body;
      return trimmer;
    }
  }
  if (is_compressed) return make_partial_content_error("it has a Content-Encoding");
  if (!is_widened) {
    return make_partial_content_error("request it with a GET and a header like Range: bytes=0-99");
  }
  return trimmer->prepare_single_part(headers).transform([&] { return std::move(trimmer); });
}

// Selects the requested bytes of a part that are at least a margin away from where it was cut.
bool RangeTrimmer::begin_part(std::string_view content_range) {
  static const RE2 syntax(R"((?i)\s*bytes[ =]\s*(\d{1,18})-(\d{1,18})/(?:(\d{1,18})|\*)\s*)");
  std::string first, last, total;
  if (!RE2::FullMatch({content_range.data(), content_range.size()}, syntax, &first, &last,
                      &total)) {
    return false;
  }
  unread_ = {parse_offset(first), parse_offset(last) + 1};
  total_size_ = ascii::parse_integer<std::uint64_t>(total);
  if (unread_.begin >= unread_.end) return false;
  // Without a total size, a part that ends before the widened range ends the representation.
  const std::uint64_t size = total_size_.value_or(unread_.end), margin = request_.margin_;
  const ByteRange safe{unread_.begin == 0 ? 0 : unread_.begin + margin,
                       unread_.end >= size ? unread_.end : std::max(unread_.end, margin) - margin};
  std::vector<ByteRange> requested = request_.ranges_;
  if (const auto suffix_size = std::min(request_.suffix_size_, size); suffix_size > 0) {
    requested.push_back({size - suffix_size, size});
  }
  merge_ranges(requested);
  pending_ranges_.clear();
  for (const auto [begin, end] : requested | std::views::reverse) {
    if (begin < safe.begin || begin >= safe.end ||
        std::ranges::contains(forwarded_begins_, begin)) {
      continue;
    }
    pending_ranges_.push_back({begin, std::min(end, safe.end)});
    forwarded_begins_.push_back(begin);
  }
  return true;
}

std::expected<void, std::string> RangeTrimmer::prepare_single_part(HeaderViews headers) {
  if (pending_ranges_.size() > 1) {
    content_type_ = find_header(headers, "Content-Type").value_or("");
    begin_multipart_output();
  } else if (!pending_ranges_.empty()) {
    const ByteRange range = pending_ranges_.front();
    content_length_ = range.end - range.begin;
    added_headers_.push_back({"Content-Range", format_content_range(range, total_size_)});
  } else {
    const std::uint64_t size = total_size_.value_or(unread_.end);
    const auto is_satisfiable = [&](ByteRange range) { return range.begin < size; };
    if (request_.suffix_size_ > 0 || std::ranges::any_of(request_.ranges_, is_satisfiable)) {
      return make_partial_content_error(fmt::format(
          "Content-Range must extend {} bytes beyond the requested range", request_.margin_));
    }
    status_ = 416;
    content_length_ = 0;
    added_headers_.push_back({"Content-Range", fmt::format("bytes */{}", size)});
  }
  return {};
}

void RangeTrimmer::begin_multipart_output() {
  output_boundary_ = to_hex(generate_random_bytes(16));
  added_headers_.push_back({"Content-Type", "multipart/byteranges; boundary=" + output_boundary_});
}

bool RangeTrimmer::is_stale_header(std::string_view name) const {
  return ascii::iequals(name, "Content-Range") ||
         (!output_boundary_.empty() && ascii::iequals(name, "Content-Type"));
}

// Consumes one line. A part's Content-Range gives its size, so the boundary need not be parsed.
bool RangeTrimmer::consume_part_header(std::string_view& chunk) {
  const std::size_t line_size = std::min(chunk.find('\n'), chunk.size() - 1) + 1;
  part_header_.append(chunk.substr(0, line_size));
  chunk.remove_prefix(line_size);
  if (part_header_.size() > max_part_header_size) return false;
  if (!part_header_.ends_with("\n\r\n") && !part_header_.ends_with("\n\n")) return true;
  std::string content_range;
  content_type_.clear();
  ascii::for_each_item(part_header_, '\n', [&](std::string_view line) {
    const auto [name, value] = ascii::split_once(line, ':');
    if (ascii::iequals(name, "Content-Range")) content_range = value;
    if (ascii::iequals(name, "Content-Type")) content_type_ = ascii::trim(value);
  });
  part_header_.clear();
  return content_range.empty() || begin_part(content_range);
}

void RangeTrimmer::consume_part_content(std::string_view& chunk) {
  const ByteRange received{unread_.begin, std::min(unread_.begin + chunk.size(), unread_.end)};
  while (!pending_ranges_.empty() && pending_ranges_.back().begin < received.end) {
    const ByteRange range = pending_ranges_.back();
    if (!output_boundary_.empty() && range.begin >= received.begin) {
      output_ += fmt::format("--{}\r\n", output_boundary_);
      if (!content_type_.empty()) output_ += fmt::format("Content-Type: {}\r\n", content_type_);
      output_ += fmt::format("Content-Range: {}\r\n\r\n", format_content_range(range, total_size_));
    }
    const std::uint64_t begin = std::max(range.begin, received.begin);
    output_ += chunk.substr(begin - received.begin, std::min(range.end, received.end) - begin);
    if (range.end > received.end) break;
    if (!output_boundary_.empty()) output_ += "\r\n";
    pending_ranges_.pop_back();
  }
  chunk.remove_prefix(received.end - received.begin);
  unread_.begin = received.end;
}

std::expected<std::string_view, std::string> RangeTrimmer::trim_chunk(std::string_view chunk,
                                                                      bool is_last) {
  if (input_mode_ == Mode::whole_body) return chunk;
  output_.clear();
  while (!chunk.empty()) {
    if (unread_.begin < unread_.end) {
      consume_part_content(chunk);
    } else if (input_mode_ == Mode::single_part || !consume_part_header(chunk)) {
      return make_partial_content_error("the body does not match its Content-Range");
    }
  }
  if (is_last && unread_.begin < unread_.end) {
    return make_partial_content_error("the body is shorter than its Content-Range");
  }
  if (is_last && !output_boundary_.empty()) output_ += fmt::format("--{}--\r\n", output_boundary_);
  return output_;
}

}  // namespace holdpoint::secret_masking
