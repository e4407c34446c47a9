#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "policy/base/message.hpp"

namespace holdpoint::policy {

enum class ContentCoding : std::uint8_t { identity, gzip, deflate, zstd, brotli };

// Parses all Content-Encoding headers of a request or response. Returns nullopt for an unknown
// coding, or for more than one.
std::optional<ContentCoding> parse_content_coding(HeaderViews headers);

// Decompresses a stream of arbitrary chunks in bounded memory.
class Decompressor {
 public:
  enum class Status : std::uint8_t {
    needs_input,      // all input is consumed and all output is written
    has_more_output,  // call again with the rest of `input`, even if it is empty
    corrupt,          // final
    too_large,        // final: the output exceeded `max_output`
  };

  // `coding` is not identity.
  explicit Decompressor(ContentCoding coding, std::uint64_t max_output = UINT64_MAX);
  Decompressor(Decompressor&&) noexcept;
  Decompressor& operator=(Decompressor&&) noexcept;
  ~Decompressor();

  // Consumes the front of `input` and appends at most 64 KiB to `out`.
  [[nodiscard]] Status decompress_block(std::string_view& input, std::string& out);
  // Consumes all of `input`, so it never returns `has_more_output`.
  [[nodiscard]] Status decompress_chunk(std::string_view input, std::string& out);
  // Whether the input so far is a complete stream. False at the end of input means truncation.
  bool is_complete() const;

  class Codec;

 private:
  std::unique_ptr<Codec> codec_;
  std::uint64_t remaining_output_bytes_;
};

}  // namespace holdpoint::policy
