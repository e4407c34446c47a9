#include "policy/body/decompressor.hpp"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <span>

#include "policy/base/bytes.hpp"
#include "policy/base/check.hpp"

namespace holdpoint::policy {

class Decompressor::Codec {
 public:
  Codec() = default;
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  virtual ~Codec() = default;
  // Returns the count of bytes written to `out`, or nullopt if `input` is corrupt.
  virtual std::optional<std::size_t> decode_block(std::string_view& input, std::span<char> out) = 0;

  bool at_boundary = true;
};

namespace {

constexpr std::size_t block_bytes = std::size_t{64} << 10;

class ZlibCodec final : public Decompressor::Codec {
 public:
  explicit ZlibCodec(ContentCoding coding) : gzip_(coding == ContentCoding::gzip) {}
  ~ZlibCodec() override { inflateEnd(&stream_); }

  std::optional<std::size_t> decode_block(std::string_view& input, std::span<char> out) override {
    if (at_boundary && input.empty()) return 0;
    if (at_boundary && !begin_member(input.front())) return std::nullopt;
    const auto input_size = static_cast<uInt>(std::min(input.size(), block_bytes));
    stream_.next_in = as_unsigned_bytes(input);
    stream_.avail_in = input_size;
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) return std::nullopt;
    input.remove_prefix(input_size - stream_.avail_in);
    at_boundary = status == Z_STREAM_END;
    return out.size() - stream_.avail_out;
  }

 private:
  bool begin_member(char first) {
    if (stream_.state != nullptr) return gzip_ && inflateReset(&stream_) == Z_OK;
    // Servers send "deflate" both with and without the zlib header that RFC 9110 requires.
    const int deflate_bits = (first & 0x0F) == Z_DEFLATED ? MAX_WBITS : -MAX_WBITS;
    return inflateInit2(&stream_, gzip_ ? MAX_WBITS + 16 : deflate_bits) == Z_OK;
  }

  z_stream stream_{};
  bool gzip_;
};

class ZstdCodec final : public Decompressor::Codec {
 public:
  ZstdCodec() {
    HOLDPOINT_CHECK(context_ != nullptr);
    // RFC 9659 caps the window of HTTP content at 8 MiB.
    ZSTD_DCtx_setParameter(context_, ZSTD_d_windowLogMax, 23);
  }
  ~ZstdCodec() override { ZSTD_freeDCtx(context_); }

  std::optional<std::size_t> decode_block(std::string_view& input, std::span<char> out) override {
    if (at_boundary && input.empty()) return 0;
    ZSTD_inBuffer source{input.data(), input.size(), 0};
    ZSTD_outBuffer sink{out.data(), out.size(), 0};
    const std::size_t status = ZSTD_decompressStream(context_, &sink, &source);
    if (ZSTD_isError(status) != 0) return std::nullopt;
    input.remove_prefix(source.pos);
    at_boundary = status == 0;
    return sink.pos;
  }

 private:
  ZSTD_DCtx* context_ = ZSTD_createDCtx();
};

class BrotliCodec final : public Decompressor::Codec {
 public:
  BrotliCodec() { HOLDPOINT_CHECK(state_ != nullptr); }
  ~BrotliCodec() override { BrotliDecoderDestroyInstance(state_); }

  std::optional<std::size_t> decode_block(std::string_view& input, std::span<char> out) override {
    if (at_boundary && input.empty()) return 0;
    if (BrotliDecoderIsFinished(state_) != 0) return std::nullopt;  // trailing bytes
    std::size_t input_size = input.size(), output_space = out.size();
    const std::uint8_t* next_input = as_unsigned_bytes(input);
    auto* next_output = reinterpret_cast<std::uint8_t*>(out.data());
    const auto status = BrotliDecoderDecompressStream(state_, &input_size, &next_input,
                                                      &output_space, &next_output, nullptr);
    if (status == BROTLI_DECODER_RESULT_ERROR) return std::nullopt;
    input.remove_prefix(input.size() - input_size);
    at_boundary = status == BROTLI_DECODER_RESULT_SUCCESS;
    return out.size() - output_space;
  }

 private:
  BrotliDecoderState* state_ = BrotliDecoderCreateInstance(nullptr, nullptr, nullptr);
};

std::optional<ContentCoding> parse_coding_name(std::string_view name) {
  if (ascii::iequals(name, "gzip") || ascii::iequals(name, "x-gzip")) return ContentCoding::gzip;
  if (ascii::iequals(name, "deflate")) return ContentCoding::deflate;
  if (ascii::iequals(name, "zstd")) return ContentCoding::zstd;
  if (ascii::iequals(name, "br")) return ContentCoding::brotli;
  return std::nullopt;
}

}  // namespace

std::optional<ContentCoding> parse_content_coding(HeaderViews headers) {
  std::optional<ContentCoding> coding = ContentCoding::identity;
  for (const auto& header : headers) {
    if (!ascii::iequals(header.name, "content-encoding")) continue;
    ascii::for_each_item(header.value, ',', [&](std::string_view name) {
      if (ascii::iequals(name, "identity")) return;
      coding = coding == ContentCoding::identity ? parse_coding_name(name) : std::nullopt;
    });
  }
  return coding;
}

Decompressor::Decompressor(ContentCoding coding, std::uint64_t max_output)
    : remaining_output_bytes_(max_output) {
  HOLDPOINT_CHECK(coding != ContentCoding::identity);
  if (coding == ContentCoding::zstd) {
    codec_ = std::make_unique<ZstdCodec>();
  } else if (coding == ContentCoding::brotli) {
    codec_ = std::make_unique<BrotliCodec>();
  } else {
    codec_ = std::make_unique<ZlibCodec>(coding);
  }
}

Decompressor::Decompressor(Decompressor&&) noexcept = default;
Decompressor& Decompressor::operator=(Decompressor&&) noexcept = default;
Decompressor::~Decompressor() = default;

Decompressor::Status Decompressor::decompress_block(std::string_view& input, std::string& out) {
  char block[block_bytes];
  const auto written = codec_->decode_block(input, block);
  if (!written) return Status::corrupt;
  if (*written > remaining_output_bytes_) return Status::too_large;
  remaining_output_bytes_ -= *written;
  out.append(block, *written);
  return input.empty() && *written < sizeof block ? Status::needs_input : Status::has_more_output;
}

Decompressor::Status Decompressor::decompress_chunk(std::string_view input, std::string& out) {
  Status status = Status::has_more_output;
  while (status == Status::has_more_output) status = decompress_block(input, out);
  return status;
}

bool Decompressor::is_complete() const { return codec_->at_boundary; }

}  // namespace holdpoint::policy
