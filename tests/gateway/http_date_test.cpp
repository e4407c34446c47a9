#include "gateway/http/http_date.hpp"

#include <gtest/gtest.h>

namespace holdpoint::http {
namespace {

TEST(RetryAfter, AcceptsSecondsDecimalsAndDates) {
  const std::pair<const char*, Duration> cases[] = {
      {"30", Duration(30'000)},
      {"1.5", Duration(1500)},
      {"99999999999", std::chrono::years(1)},
      {"Tue, 01 Jan 2030 00:00:07 GMT", Duration(7000)},
      {"Tue Jan  1 00:00:07 2030", Duration(7000)},
      {"-1", {}},
      {"nan", {}},
      {"", {}}};
  for (const auto& [value, expected] : cases) {
    const Headers headers{{"Date", "Tue, 01 Jan 2030 00:00:00 GMT"}, {"Retry-After", value}};
    EXPECT_EQ(parse_retry_after(headers), expected) << value;
  }
}

}  // namespace
}  // namespace holdpoint::http
