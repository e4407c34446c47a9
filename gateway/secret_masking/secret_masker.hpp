#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace holdpoint::secret_masking {

// A shorter secret occurs in too much ordinary text to be masked.
inline constexpr std::size_t min_secret_size = 4;

// Masks secrets in an upstream's response. A secret matches as plain text, hex or base64 (either
// alphabet, any alignment), with any characters escaped (see escapes.hpp), across line breaks, and
// in UTF-8, UTF-16 or UTF-32. Each byte of a match except NUL, CR and LF becomes `*`, so lengths
// and framing are preserved. Immutable, thread-safe, and constructed in microseconds.
//
// A caller chooses its own forwarded token. If a token is so repetitive that searching a text would
// take more than linear time, the whole text is masked.
class SecretMasker {
 public:
  // `secrets` have no scheme prefix such as "Bearer ". A MaskingStream also masks the string value
  // of each JSON member in `member_names`.
  explicit SecretMasker(std::span<const std::string> secrets,
                        std::vector<std::string> member_names = {});

  // Returns `text` itself if it contains no secret, and otherwise a masked copy in `scratch`.
  std::string_view mask_text(std::string_view text, std::string& scratch) const;

  // The size of the longest secret or member name; 0 if there is nothing to mask.
  std::size_t get_max_secret_size() const { return max_secret_size_; }

 private:
  friend class MaskingStream;
  struct Match {
    std::size_t begin, end;
  };
  struct Scan {
    std::string_view text;
    bool has_more_text;
    std::int64_t step_budget;
    std::size_t incomplete_begin = text.size();  // of the first match that more text may complete
    std::vector<Match> matches;

    // Matches `pattern` with its index `offset` at `position`, if the part before it is literal.
    void try_pattern(std::size_t position, std::string_view pattern, std::size_t offset);
  };
  // Four bytes of a pattern, at an offset below `stride_`. `next` chains a hash bucket, from 1.
  struct Gram {
    std::uint32_t bytes, next;
    std::uint16_t pattern, offset;
  };

  Scan scan_text(std::string_view text, bool has_more_text) const;
  void scan_narrow_text(Scan& scan) const;
  void scan_literal_prefixes(Scan& scan) const;
  void scan_escapes(char prefix, Scan& scan) const;
  void scan_line_breaks(Scan& scan) const;
  void try_line_break(std::size_t position, Scan& scan) const;
  void try_decoded_byte(std::size_t position, char byte, Scan& scan) const;
  void scan_tail(Scan& scan) const;
  void scan_wide_text(Scan& scan) const;
  std::size_t scan_wide_run(std::size_t position, Scan& scan) const;

  std::vector<std::string> patterns_, member_names_;
  std::vector<Gram> grams_;
  std::array<std::uint32_t, 256> gram_buckets_{};
  std::bitset<1 << 16> gram_filter_;
  // These three describe only the first `prefix_size_` bytes of each pattern.
  std::bitset<1 << 14> pair_filter_;  // pairs of adjacent bytes
  std::bitset<256> first_bytes_, prefix_bytes_;
  std::size_t min_pattern_size_ = SIZE_MAX, max_secret_size_ = 0, stride_ = 1, prefix_size_ = 0;
};

// Masks one body that arrives in arbitrary chunks. It buffers only a suffix that could begin a
// secret, so an event that ends in a blank line is not delayed. Output and input have equal sizes.
class MaskingStream {
 public:
  // `masker` must outlive the stream.
  explicit MaskingStream(const SecretMasker& masker) : masker_(&masker) {}

  // Returns the bytes to forward, valid until the next call. `is_last` flushes the buffered suffix,
  // so never set it for a truncated body.
  std::string_view mask_chunk(std::string_view chunk, bool is_last);
  bool has_found_secret() const { return has_found_secret_; }

 private:
  enum class MemberState : std::uint8_t { name, colon, opening_quote, value, escape };
  void find_member_values(std::string_view text, std::size_t position,
                          std::vector<SecretMasker::Match>& matches);

  const SecretMasker* masker_;
  MemberState member_state_ = MemberState::name;
  std::string member_name_;  // the text since the last quote, truncated
  std::string pending_, buffer_;
  std::size_t pending_masked_size_ = 0;     // this prefix of `pending_` ends an earlier match
  std::size_t pending_forwarded_size_ = 0;  // this prefix of `pending_` was already returned
  bool has_found_secret_ = false;
};

}  // namespace holdpoint::secret_masking
