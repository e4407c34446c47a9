#include "policy/body/decompressor.hpp"

#include <gtest/gtest.h>
#include <zlib.h>
#include <zstd.h>

#include "policy/base/bytes.hpp"
#include "tests/policy/body/sample_body.hpp"

namespace holdpoint::policy {
namespace {

std::string compress_deflate(std::string text, int window_bits) {
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY);
  std::string out(deflateBound(&stream, text.size()), '\0');
  stream.next_in = as_unsigned_bytes(text);
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = as_unsigned_bytes(out);
  stream.avail_out = static_cast<uInt>(out.size());
  deflate(&stream, Z_FINISH);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

std::string compress_gzip(const std::string& text) { return compress_deflate(text, 31); }

std::string compress_zstd(const std::string& text) {
  std::string out(ZSTD_compressBound(text.size()), '\0');
  out.resize(ZSTD_compress(out.data(), out.size(), text.data(), text.size(), 1));
  return out;
}

TEST(Decompressor, DecodesEachCodingAtAnyChunkSize) {
  std::string text;
  for (int i = 0; text.size() < 131'072; ++i) text += std::to_string(i % 977) + ',';
  text.resize(131'072);
  const std::string first = text.substr(0, 9), rest = text.substr(9);
  const std::pair<ContentCoding, std::string> cases[] = {
      {ContentCoding::gzip, compress_gzip(text)},
      {ContentCoding::gzip, compress_gzip(first) + compress_gzip(rest)},
      {ContentCoding::deflate, compress_deflate(text, 15)},
      {ContentCoding::deflate, compress_deflate(text, -15)},
      {ContentCoding::zstd, compress_zstd(text)},
      {ContentCoding::zstd, compress_zstd(first) + compress_zstd(rest)}};
  for (const auto& [coding, packed] : cases) {
    for (const std::size_t size : {1, 7, 1 << 20}) {
      Decompressor decompressor(coding);
      std::string out;
      for (std::size_t at = 0; at < packed.size(); at += size) {
        ASSERT_EQ(decompressor.decompress_chunk(packed.substr(at, size), out),
                  Decompressor::Status::needs_input);
      }
      EXPECT_TRUE(decompressor.is_complete());
      EXPECT_TRUE(out == text);
    }
  }
}

TEST(Decompressor, StopsAtMaxOutput) {
  std::string out;
  EXPECT_EQ(Decompressor(ContentCoding::zstd, 100'000)
                .decompress_chunk(compress_zstd(std::string(8 << 20, 'a')), out),
            Decompressor::Status::too_large);
  EXPECT_LE(out.size(), 100'000U);
}

TEST(BodyView, DecompressesBodyOrReturnsError) {
  const std::string packed = compress_gzip(R"({"amount":5000})");
  const SampleBody body(json_type, packed, {{"Content-Encoding", "GZIP"}});
  EXPECT_EQ(body.view->get_json_root()["amount"].get_text(), "5000");
  EXPECT_EQ(
      BodyView::decode_body(body.headers, compress_gzip(std::string(999, ' ')), 998).error().status,
      413);

  const auto get_decode_status = [](const std::string& raw, std::vector<HeaderView> headers) {
    return SampleBody(json_type, raw, std::move(headers)).view.error().status;
  };
  EXPECT_EQ(get_decode_status(packed.substr(0, packed.size() - 3), {{"Content-Encoding", "gzip"}}),
            400);
  EXPECT_EQ(get_decode_status(packed + "&more", {{"Content-Encoding", "gzip"}}), 400);
  EXPECT_EQ(get_decode_status(packed, {{"Content-Encoding", "compress"}}), 415);
  EXPECT_EQ(get_decode_status(packed, {{"Content-Encoding", "gzip"}, {"Content-Encoding", "gzip"}}),
            415);
}

}  // namespace
}  // namespace holdpoint::policy
