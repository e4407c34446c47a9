#include "gateway/secret_masking/secret_masker.hpp"

#include <algorithm>
#include <cstring>

#include "gateway/secret_masking/escapes.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/unicode.hpp"

// A match whose first `prefix_size_` bytes are literal is found by sampling the text every
// `stride_` bytes. Any other match is found from its first escape or line break.
namespace holdpoint::secret_masking {
namespace {

constexpr std::size_t gram_size = sizeof(std::uint32_t);
constexpr std::size_t max_stride = 48;
// Shorter base64 would occur by chance in any large encoded file.
constexpr std::size_t min_base64_size = 7;
constexpr std::int64_t steps_per_byte = 256, base_step_budget = 1 << 20;
static_assert(min_secret_size >= gram_size);

std::uint32_t load_gram(const char* bytes) {
  std::uint32_t gram = 0;
  std::memcpy(&gram, bytes, gram_size);
  return gram;
}

// Fibonacci hashing, to 16 bits.
std::size_t hash_gram(std::uint32_t gram) { return (gram * 0x9E3779B1U) >> 16; }

std::size_t hash_pair(char first, char second) {
  return (static_cast<std::size_t>(first) & 0x7FU) << 7U |
         (static_cast<std::size_t>(second) & 0x7FU);
}

// Adds the base64 characters that depend only on `bytes`, for each of the three alignments.
void add_base64_patterns(const std::string& bytes, std::vector<std::string>& patterns) {
  for (std::size_t alignment = 0; alignment < 3; ++alignment) {
    const std::size_t begin = (alignment * 8 + 5) / 6, end = (alignment + bytes.size()) * 8 / 6;
    std::string core = to_base64(std::string(alignment, '\0') + bytes).substr(begin, end - begin);
    if (core.size() < min_base64_size) {
      if (alignment == 0) patterns.push_back(to_base64(bytes));
      continue;
    }
    patterns.push_back(core);
    for (char& c : core) c = c == '+' ? '-' : c == '/' ? '_' : c;
    if (core != patterns.back()) patterns.push_back(std::move(core));
  }
}

std::string encode_utf16(std::string_view text, bool is_big_endian) {
  std::string bytes;
  const auto append_unit = [&](char32_t unit) {
    bytes += static_cast<char>(is_big_endian ? unit >> 8U : unit);
    bytes += static_cast<char>(is_big_endian ? unit : unit >> 8U);
  };
  for (const char32_t c : policy::decode_code_points(text)) {
    if (c > 0xFFFF) append_unit(0xD7C0 + (c >> 10U));
    append_unit(c > 0xFFFF ? 0xDC00 + (c & 0x3FFU) : c);
  }
  return bytes;
}

void add_patterns(const std::string& secret, std::vector<std::string>& patterns) {
  patterns.push_back(secret);
  add_base64_patterns(secret, patterns);
  patterns.push_back(to_hex(secret));
  patterns.push_back(patterns.back());
  for (char& c : patterns.back()) c = c >= 'a' ? static_cast<char>(c - 'a' + 'A') : c;
  std::string utf16 = encode_utf16(secret, false);
  if (policy::is_ascii(secret)) {
    utf16.pop_back();  // without its last NUL, it matches both byte orders
  } else {
    patterns.insert(patterns.end(), {utf16, encode_utf16(secret, true)});
  }
  add_base64_patterns(utf16, patterns);
}

void mask_bytes(std::string& text, std::size_t begin, std::size_t end) {
  for (char& c : std::span(text).subspan(begin, end - begin)) {
    c = c == '\0' || c == '\r' || c == '\n' ? c : '*';
  }
}

// Whether the byte at `position` can follow the bytes before it in ASCII text that is encoded as
// UTF-16 or UTF-32, where one to three NUL bytes separate the characters.
bool continues_wide_run(std::string_view text, std::size_t position) {
  if (text[position] != '\0') return text[position - 1] == '\0';
  return position < 3 || load_gram(text.data() + position - 3) != 0;
}

// A log line must not wait for the next one because its last letter could begin a wrapped secret.
// True if there are at most two such characters, and the end of the line has a space between words.
bool is_prose_line_end(std::string_view text, std::size_t incomplete_begin) {
  constexpr std::size_t max_forwarded_characters = 2, min_wrapped_line_size = 16;
  if (!text.ends_with('\n')) return false;
  text.remove_suffix(text.ends_with("\r\n") ? 2 : 1);
  if (text.size() - incomplete_begin > max_forwarded_characters) return false;
  const std::string_view tail =
      text.substr(text.size() - std::min(text.size(), min_wrapped_line_size));
  return ascii::trim(tail.substr(tail.rfind('\n') + 1)).contains(' ');
}

}  // namespace

SecretMasker::SecretMasker(std::span<const std::string> secrets,
                           std::vector<std::string> member_names)
    : member_names_(std::move(member_names)) {
  for (const auto& name : member_names_) max_secret_size_ = std::max(max_secret_size_, name.size());
  for (const std::string& secret : secrets) {
    if (secret.size() < min_secret_size) continue;
    max_secret_size_ = std::max(max_secret_size_, secret.size());
    add_patterns(secret, patterns_);
  }
  if (patterns_.empty()) return;
  // UTF-16 has fewer bytes than UTF-8 for some characters.
  std::erase_if(patterns_, [](const std::string& pattern) { return pattern.size() < gram_size; });
  for (const auto& pattern : patterns_) {
    min_pattern_size_ = std::min(min_pattern_size_, pattern.size());
  }
  stride_ = std::min(min_pattern_size_ - gram_size + 1, max_stride);
  prefix_size_ = stride_ + gram_size - 1;
  grams_.reserve(patterns_.size() * stride_);
  for (std::size_t index = 0; index < patterns_.size(); ++index) {
    const std::string& pattern = patterns_[index];
    first_bytes_[static_cast<unsigned char>(pattern.front())] = true;
    for (std::size_t offset = 0; offset < prefix_size_; ++offset) {
      prefix_bytes_[static_cast<unsigned char>(pattern[offset])] = true;
      if (offset > 0) pair_filter_[hash_pair(pattern[offset - 1], pattern[offset])] = true;
      if (offset >= stride_) continue;
      const std::uint32_t gram = load_gram(pattern.data() + offset);
      auto& bucket = gram_buckets_[hash_gram(gram) % gram_buckets_.size()];
      grams_.push_back(
          {gram, bucket, static_cast<std::uint16_t>(index), static_cast<std::uint16_t>(offset)});
      bucket = static_cast<std::uint32_t>(grams_.size());
      gram_filter_[hash_gram(gram)] = true;
    }
  }
}

void SecretMasker::Scan::try_pattern(std::size_t position, std::string_view pattern,
                                     std::size_t offset) {
  if (--step_budget < 0 || !text.substr(0, position).ends_with(pattern.substr(0, offset))) return;
  const PrefixMatch match = match_pattern(text.substr(position), pattern, offset, step_budget);
  if (match.size > 0) matches.push_back({position - offset, position + match.size});
  if (match.is_truncated) incomplete_begin = std::min(incomplete_begin, position - offset);
}

void SecretMasker::scan_literal_prefixes(Scan& scan) const {
  const std::string_view text = scan.text;
  for (auto position = stride_ - 1; position + gram_size <= text.size(); position += stride_) {
    const std::uint32_t sample = load_gram(text.data() + position);
    const std::size_t hash = hash_gram(sample);
    if (!gram_filter_[hash]) continue;
    for (auto link = gram_buckets_[hash % gram_buckets_.size()]; link != 0;) {
      const Gram& gram = grams_[link - 1];
      if (gram.bytes == sample) scan.try_pattern(position, patterns_[gram.pattern], gram.offset);
      link = gram.next;
    }
  }
}

// Tries each pattern whose first non-literal character is at `position` and decodes to `byte`.
void SecretMasker::try_decoded_byte(std::size_t position, char byte, Scan& scan) const {
  const bool may_begin = first_bytes_[static_cast<unsigned char>(byte)];
  const bool may_continue = position > 0 && pair_filter_[hash_pair(scan.text[position - 1], byte)];
  if (!may_begin && !may_continue) return;
  for (const std::string_view pattern : patterns_) {
    if (pattern.front() == byte) scan.try_pattern(position, pattern, 0);
    if (!may_continue) continue;
    const std::string_view prefix = pattern.substr(0, prefix_size_);
    for (auto offset = prefix.find(byte, 1); offset <= position;
         offset = prefix.find(byte, offset + 1)) {
      if (scan.text[position - 1] == prefix[offset - 1])
        scan.try_pattern(position, pattern, offset);
    }
  }
}

void SecretMasker::try_line_break(std::size_t position, Scan& scan) const {
  if (position == 0 || !prefix_bytes_[static_cast<unsigned char>(scan.text[position - 1])]) return;
  const std::size_t size = match_line_break(scan.text.substr(position)).size;
  if (size == 0) return;
  const std::string_view rest = scan.text.substr(position + size);
  const auto try_byte = [&](char byte) {
    if (pair_filter_[hash_pair(scan.text[position - 1], byte)]) {
      try_decoded_byte(position, byte, scan);
    }
  };
  try_byte(rest.front());
  if (!is_escape_prefix(rest.front())) return;
  try_byte(parse_escape(rest).get_byte(0));
  try_byte(parse_nested_escape(rest).get_byte(0));
}

void SecretMasker::scan_escapes(char prefix, Scan& scan) const {
  const std::string_view text = scan.text;
  const auto try_escape = [&](std::size_t position, const Escape& escape) {
    if (escape.byte_count == 0) return;
    const char byte = escape.get_byte(0);
    if (byte == '\n' || byte == '\r') try_line_break(position, scan);
    try_decoded_byte(position, byte, scan);
  };
  for (auto position = text.find(prefix); position != std::string_view::npos;
       position = text.find(prefix, position + 1)) {
    const std::string_view rest = text.substr(position);
    // JSON has many of these, and few secrets contain a quote.
    if (rest.starts_with("\\\"") && !prefix_bytes_['"']) continue;
    const Escape escape = parse_escape(rest);
    try_escape(position, escape);
    if (escape.may_be_nested()) try_escape(position, parse_nested_escape(rest));
  }
}

// Formatted JSON and markup have many line breaks, and few that follow a base64 character. The
// test for one has no branches and a fixed block size, so that the compiler vectorizes it.
void SecretMasker::scan_line_breaks(Scan& scan) const {
  constexpr std::size_t block_size = 64;
  const std::string_view text = scan.text;
  const auto may_split_secret = [](const char* block) {
    std::uint8_t found = 0;
    for (std::size_t index = 0; index < block_size; ++index) {
      const char second_last = block[index], last = block[index + 1];
      const char before = last == '\r' ? second_last : last;
      found |= (block[index + 2] == '\n') & (before > '*') & (before < '{') & (before != ',') &
               (before != '>') & (before != ';');
    }
    return found != 0;
  };
  for (auto begin = text.find('\n', 1); begin < text.size(); begin += block_size) {
    const bool is_full_block = begin >= 2 && begin + block_size <= text.size();
    if (is_full_block && !may_split_secret(text.data() + begin - 2)) continue;
    const std::string_view searched = text.substr(0, begin + block_size);
    for (auto position = searched.find('\n', begin); position != std::string_view::npos;
         position = searched.find('\n', position + 1)) {
      try_line_break(position - (text[position - 1] == '\r' ? 1 : 0), scan);
    }
  }
}

// Finds a match that the text ends in before a whole prefix, escape or line break.
void SecretMasker::scan_tail(Scan& scan) const {
  const std::string_view text = scan.text;
  if (text.ends_with("\n\n") || text.ends_with("\r\n\r\n")) return;
  const std::size_t tail_size = prefix_size_ + max_line_break_size + max_escape_size;
  for (auto position = text.size() - std::min(text.size(), tail_size);
       position < scan.incomplete_begin; ++position) {
    const char byte = text[position];
    const bool may_be_escape = is_escape_prefix(byte) || byte == '+';
    if (!may_be_escape && !first_bytes_[static_cast<unsigned char>(byte)]) continue;
    for (const std::string& pattern : patterns_) {
      if (may_be_escape || pattern.front() == byte) scan.try_pattern(position, pattern, 0);
    }
  }
}

void SecretMasker::scan_narrow_text(Scan& scan) const {
  scan_literal_prefixes(scan);
  for (const char prefix : {'%', '\\', '&'}) scan_escapes(prefix, scan);
  if (prefix_bytes_[' ']) scan_escapes('+', scan);
  scan_line_breaks(scan);
  if (scan.has_more_text) scan_tail(scan);
}

// Scans the run of UTF-16 or UTF-32 around `position` without its NUL bytes. Returns its end.
std::size_t SecretMasker::scan_wide_run(std::size_t position, Scan& scan) const {
  const std::string_view text = scan.text;
  std::size_t begin = position, end = position + 1;
  while (begin > 0 && continues_wide_run(text, begin)) --begin;
  while (end < text.size() && continues_wide_run(text, end)) ++end;
  const bool has_more_text = scan.has_more_text && end == text.size();
  if (!has_more_text && end - begin < min_pattern_size_) return end;

  std::string narrow_text;
  std::vector<std::size_t> positions;
  for (std::size_t index = begin; index < end; ++index) {
    if (text[index] == '\0') continue;
    narrow_text += text[index];
    positions.push_back(index);
  }
  Scan narrow{narrow_text, has_more_text, scan.step_budget};
  scan_narrow_text(narrow);
  scan.step_budget = narrow.step_budget;
  for (const Match& match : narrow.matches) {
    scan.matches.push_back({positions[match.begin], positions[match.end - 1] + 1});
  }
  if (has_more_text && narrow.incomplete_begin < positions.size()) {
    scan.incomplete_begin = std::min(scan.incomplete_begin, positions[narrow.incomplete_begin]);
  }
  return end;
}

void SecretMasker::scan_wide_text(Scan& scan) const {
  const std::string_view text = scan.text;
  const std::size_t first_nul = text.find('\0');
  if (first_nul == std::string_view::npos) return;
  // A wide match has at least 2 * prefix_size_ - 1 bytes, so it contains a whole sample.
  std::size_t scanned_end = 0;
  for (auto position = first_nul; position + gram_size <= text.size(); position += 2 * stride_) {
    const char* const sample = text.data() + position;
    const bool is_wide = ((sample[0] | sample[2]) == 0 || (sample[1] | sample[3]) == 0);
    if (is_wide && load_gram(sample) != 0 && position + gram_size > scanned_end) {
      scanned_end = scan_wide_run(position + 1, scan);
    }
  }
  if (scan.has_more_text && scanned_end < text.size()) scan_wide_run(text.size() - 1, scan);
}

SecretMasker::Scan SecretMasker::scan_text(std::string_view text, bool has_more_text) const {
  Scan scan{text, has_more_text, base_step_budget + steps_per_byte * std::ssize(text)};
  if (patterns_.empty() || (!has_more_text && text.size() < min_pattern_size_)) return scan;
  scan_narrow_text(scan);
  scan_wide_text(scan);
  if (scan.step_budget < 0) scan.matches = {{0, text.size()}};
  if (scan.step_budget < 0 || !has_more_text) scan.incomplete_begin = text.size();
  return scan;
}

std::string_view SecretMasker::mask_text(std::string_view text, std::string& scratch) const {
  const Scan scan = scan_text(text, false);
  if (scan.matches.empty()) return text;
  scratch = text;
  for (const Match& match : scan.matches) mask_bytes(scratch, match.begin, match.end);
  return scratch;
}

// Finds `"name": "value"` from `position` on. It does not parse the JSON, because a byte range or
// an event stream can begin anywhere. Text that is not JSON is masked to the end of the line.
void MaskingStream::find_member_values(std::string_view text, std::size_t position,
                                       std::vector<SecretMasker::Match>& matches) {
  using enum MemberState;
  for (; position < text.size(); ++position) {
    const char byte = text[position];
    if (member_state_ == value || member_state_ == escape) {
      if (byte == '\n' || (byte == '"' && member_state_ == value)) {
        member_state_ = name;
        continue;
      }
      member_state_ = byte == '\\' && member_state_ == value ? escape : value;
      if (matches.empty() || matches.back().end != position)
        matches.push_back({position, position});
      ++matches.back().end;
      has_found_secret_ = true;
    } else if (member_state_ == name) {
      const std::size_t end = std::min(text.find('"', position), text.size());
      const std::size_t capacity = masker_->max_secret_size_ + 1 - member_name_.size();
      member_name_ += text.substr(position, std::min(end - position, capacity));
      position = end;
      if (end == text.size()) return;
      if (std::ranges::contains(masker_->member_names_, member_name_)) member_state_ = colon;
      member_name_.clear();
    } else if (byte == (member_state_ == colon ? ':' : '"')) {
      member_state_ = member_state_ == colon ? opening_quote : value;
    } else if (!std::string_view(" \t\r\n").contains(byte)) {
      member_state_ = name;
    }
  }
}

std::string_view MaskingStream::mask_chunk(std::string_view chunk, bool is_last) {
  const bool is_buffered = !pending_.empty();
  if (is_buffered) chunk = buffer_.assign(pending_).append(chunk);
  SecretMasker::Scan scan = masker_->scan_text(chunk, !is_last);
  has_found_secret_ |= !scan.matches.empty();
  if (pending_masked_size_ > 0) scan.matches.push_back({0, pending_masked_size_});
  const std::size_t split = scan.incomplete_begin, output_begin = pending_forwarded_size_;
  const bool forwards_all = split == chunk.size() || is_prose_line_end(chunk, split);
  const std::size_t output_end = forwards_all ? chunk.size() : std::max(split, output_begin);
  if (!masker_->member_names_.empty())
    find_member_values(chunk.substr(0, output_end), output_begin, scan.matches);
  pending_ = chunk.substr(split);
  pending_forwarded_size_ = output_end - split;
  pending_masked_size_ = 0;
  if (!scan.matches.empty() && !is_buffered) chunk = buffer_ = chunk;
  for (const auto& [begin, end] : scan.matches) {
    mask_bytes(buffer_, begin, end);
    if (begin <= split && end > split) {
      pending_masked_size_ = std::max(pending_masked_size_, end - split);
    }
  }
  return chunk.substr(output_begin, output_end - output_begin);
}

}  // namespace holdpoint::secret_masking
