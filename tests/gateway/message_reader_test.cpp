#include <gtest/gtest.h>

#include <boost/version.hpp>

#include "tests/gateway/parse_chunks.hpp"

namespace holdpoint::http {
namespace {

const std::string post = "POST /a HTTP/1.1\r\nHost: h\r\n";
const std::string chunked = post + "Transfer-Encoding: chunked\r\n\r\n";

TEST(MessageReader, ResultIsIndependentOfChunkBoundaries) {
  const std::string next = "GET /next HTTP/1.1\r\n\r\n";
  const std::string next_transcript = "GET /next []\n";
  const struct {
    std::string wire, expected;
  } rows[] = {
      {post + "Content-Length: 3\r\n\r\nabc" + next, "POST /a Host=h [abc]\n" + next_transcript},
      {chunked + "0\r\n\r\n" + next, "POST /a Host=h []\n" + next_transcript},
      {chunked + "1;x=y\r\na\r\n2\r\nbc\r\n0\r\n\r\n" + next,
       "POST /a Host=h [abc]\n" + next_transcript},
      {chunked + "1\r\na\r\n0\r\nX-Late: 1\r\n\r\n" + next,
       "POST /a Host=h [a]\n" + next_transcript},
      {post + "A: b\r\n c\r\n\r\n" + next, "POST /a Host=h A=b c []\n" + next_transcript},
      {post + "Content-Length: 4\r\n\r\nabc", "POST /a Host=h truncated"},
      {chunked + "1\r\nab\r\n0\r\n\r\n", "POST /a Host=h malformed"},
  };
  for (const auto& [wire, expected] : rows) {
    for (std::size_t offset = 0; offset < wire.size(); ++offset) {
      ASSERT_EQ(parse_chunks({wire.substr(0, offset), wire.substr(offset)}), expected)
          << wire << " at " << offset;
    }
    std::vector<std::string> bytes;
    for (const char byte : wire) bytes.emplace_back(1, byte);
    EXPECT_EQ(parse_chunks(bytes), expected) << wire;
  }
}

TEST(MessageReader, RejectsAmbiguousFraming) {
  for (const char* framing :
       {"Content-Length: 1\r\nContent-Length: 1", "Content-Length: 1, 1", "Content-Length: +1",
        "Content-Length: 99999999999999999999", "Content-Length: 1\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: gzip\r\nContent-Length: 1", "Transfer-Encoding: gzip, chunked",
        "Transfer-Encoding: identity"}) {
    EXPECT_EQ(parse_chunks({post + framing + "\r\n\r\n0\r\n\r\n"}), "ambiguous") << framing;
  }
}

TEST(MessageReader, BoundsHeadsChunkLinesAndTrailers) {
  const std::string filler(max_head_bytes, 'x');
  EXPECT_EQ(parse_chunks({post + "A: " + filler + "\r\n\r\n"}), "too large");
  // A newer Beast has a lower bound of its own, and calls the line malformed.
  const std::string long_line = parse_chunks({chunked + "1;" + filler + "\r\na\r\n"});
  const bool refused_by_beast = BOOST_VERSION >= 108200 && long_line == "POST /a Host=h malformed";
  EXPECT_TRUE(long_line == "POST /a Host=h too large" || refused_by_beast) << long_line;
  EXPECT_EQ(parse_chunks({chunked + "0\r\nA: " + filler + "\r\n\r\n"}), "POST /a Host=h too large");
}

}  // namespace
}  // namespace holdpoint::http
