#include "gateway/secret_masking/byte_ranges.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace holdpoint::secret_masking {
namespace {

const std::string range_secret = "0123456789abcdef";
const SecretMasker range_masker({&range_secret, 1});

RangeRequest make_range_request(std::string_view value, std::string_view method = "GET",
                                std::uint64_t body_size = 0) {
  const HeaderView headers[] = {{"Range", value}};
  return {method, headers, body_size, &range_masker};
}

auto create_test_trimmer(const RangeRequest& request, std::string_view content_range) {
  const HeaderView headers[] = {{"Content-Range", content_range}};
  return RangeTrimmer::create_trimmer(request, 206, headers);
}

TEST(RangeRequest, WidensByteRangesAndLeavesOtherValues) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"bytes=0-29", "bytes=0-4125"},
      {"Bytes = 5000 - ", "bytes=904-"},
      {"bytes=-10", "bytes=-4106"},
      {"bytes=20000-20000,0-0,,9-9,-1", "bytes=0-4105,15904-24096,-4097"},
      {"bytes=1-99999999999999999999999", "bytes=0-"},
      {"bytes=9-1", "bytes=9-1"},
      {"items=0-9", "items=0-9"}};
  for (const auto& [value, expected] : cases) {
    EXPECT_EQ(make_range_request(value).rewrite_header("Range", value), expected);
  }
}

TEST(RangeRequest, LeavesThePositionOfAWrite) {
  EXPECT_EQ(make_range_request("bytes=0-9", "PUT").rewrite_header("Range", "bytes=0-9"),
            "bytes=0-9");
  EXPECT_EQ(make_range_request("bytes=0-9", "POST", 10).rewrite_header("Range", "bytes=0-9"),
            "bytes=0-9");
}

TEST(RangeTrimmer, KeepsAMarginFromWhereTheUpstreamCutTheBody) {
  const RangeRequest request = make_range_request("bytes=10000-90000");
  EXPECT_EQ((*create_test_trimmer(request, "bytes 5904-19999/99999"))->get_added_headers(),
            (Headers{{"Content-Range", "bytes 10000-15903/99999"}}));
  EXPECT_FALSE(create_test_trimmer(request, "bytes 10000-90000/99999"));
  EXPECT_FALSE(create_test_trimmer(request, ""));
  EXPECT_EQ((*create_test_trimmer(request, "bytes 5904-9999/10000"))->get_status(), 416);
}

TEST(RangeTrimmer, RejectsPartialContentThatWasNotWidened) {
  const RangeRequest request = make_range_request("0-9");
  EXPECT_FALSE(create_test_trimmer(request, "bytes 0-9/100"));
  EXPECT_EQ(create_test_trimmer(request, "bytes 0-9/10").value(), nullptr);
  EXPECT_EQ(create_test_trimmer(request, "0-9/100").value(), nullptr);
}

TEST(RangeTrimmer, RejectsABodyOfTheWrongSize) {
  for (const char* body : {"abc", "abcde"}) {
    const auto trimmer = create_test_trimmer(make_range_request("bytes=1-2"), "bytes 0-3/4");
    EXPECT_FALSE((*trimmer)->trim_chunk(body, true)) << body;
  }
}

TEST(RangeTrimmer, TrimsMultipartResponseAtAnyChunkSize) {
  const std::string padding(4096, '.');
  const std::string body = fmt::format(
      "\r\n--B\r\nContent-Type: a/b\r\nContent-Range: bytes 0-4099/50000\r\n\r\nabcd{0}\r\n"
      "--B\r\ncontent-range: bytes 45902-49999/50000\r\n\r\n{0}yz\r\n--B--\r\n",
      padding);
  const HeaderView headers[] = {{"Content-Type", "multipart/byteranges; boundary=B"}};
  for (const std::size_t size : {1, 5, 9000}) {
    const auto trimmer =
        RangeTrimmer::create_trimmer(make_range_request("bytes=0-1,3-3,-2"), 206, headers).value();
    std::string output;
    for (std::size_t offset = 0; offset < body.size(); offset += size) {
      output +=
          trimmer->trim_chunk(body.substr(offset, size), offset + size >= body.size()).value();
    }
    EXPECT_EQ(
        output,
        fmt::format("--{0}\r\nContent-Type: a/b\r\nContent-Range: bytes 0-1/50000\r\n\r\nab\r\n"
                    "--{0}\r\nContent-Type: a/b\r\nContent-Range: bytes 3-3/50000\r\n\r\nd\r\n"
                    "--{0}\r\nContent-Range: bytes 49998-49999/50000\r\n\r\nyz\r\n--{0}--\r\n",
                    ascii::split_once(trimmer->get_added_headers()[0].value, '=').second));
  }
}

}  // namespace
}  // namespace holdpoint::secret_masking
