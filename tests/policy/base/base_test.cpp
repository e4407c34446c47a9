#include <fmt/format.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "policy/base/encoding.hpp"
#include "policy/base/file.hpp"
#include "policy/base/json_writer.hpp"
#include "policy/base/time.hpp"

namespace holdpoint {
namespace {

TEST(ParseTime, AcceptsRfc3339AndRejectsOtherText) {
  for (const char* text :
       {"2027-01-02T14:03:08.250Z", "2027-01-02t14:03:08.25z", "2027-01-02T14:03:08.250123456789Z",
        "2027-01-02 19:33:08.2509+05:30", "2027-01-02T09:03:08.250-0500"}) {
    EXPECT_EQ(format_time(parse_time(text).value_or(Time())), "2027-01-02T14:03:08.250Z") << text;
  }
  EXPECT_EQ(format_time(parse_time("9999-12-31T23:59:59Z").value()), "9999-12-31T23:59:59.000Z");
  for (const char* text : {"", "2027-01-02", "2027-01-02T14:03:08", "2027-02-30T14:03:08Z",
                           "2027-01-02T25:03:08Z", "2027-01-02T14:03:08+01:00 x"}) {
    EXPECT_FALSE(parse_time(text)) << text;
  }
}

TEST(Utf8, RejectsOverlongSurrogateAndTruncatedSequencesAtAnyOffset) {
  for (std::size_t offset = 0; offset < 70; ++offset) {
    const std::string prefix(offset, '\0');
    EXPECT_TRUE(is_utf8(fmt::format("{0}é€😀{0}", prefix)));
    for (const char* invalid :
         {"\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82", "\x80"}) {
      EXPECT_FALSE(is_utf8(fmt::format("{0}{1}{0}", prefix, invalid))) << offset;
    }
  }
  std::string json;
  JsonWriter(json).write_value("a\xFFé");
  EXPECT_EQ(json, "\"a\uFFFDé\"");
}

TEST(WriteFile, FollowsSymlinkAndKeepsPermissions) {
  namespace fs = std::filesystem;
  const fs::path directory =
      fs::temp_directory_path() / ("holdpoint-file-" + std::to_string(getpid()));
  fs::create_directory(directory);
  ASSERT_TRUE(write_file(directory / "target", "old", 0600));
  fs::create_symlink("target", directory / "link");
  const std::string content(100'000, 'x');
  ASSERT_TRUE(write_file(directory / "link", content));
  EXPECT_EQ(read_file(directory / "target").value(), content);
  EXPECT_EQ(fs::status(directory / "target").permissions(), fs::perms(0600));
  EXPECT_TRUE(read_file(directory).error().message.ends_with("Is a directory"));
  EXPECT_EQ(fs::remove_all(directory), 3U);
  EXPECT_TRUE(
      write_file(directory / "a", "").error().message.ends_with("No such file or directory"));
}

}  // namespace
}  // namespace holdpoint
