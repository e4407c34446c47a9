#include "policy/base/time.hpp"

#include <algorithm>
#include <sstream>

namespace holdpoint {

std::string format_time(Time time) {
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(day);
  const std::chrono::hh_mm_ss clock(time - day);
  // Called for each approval and log line. A padded fmt::format is 20 times slower.
  std::string text = "0000-00-00T00:00:00.000Z";
  const auto write_digits = [&text](std::size_t end, std::int64_t number) {
    for (; number > 0 && end > 0; number /= 10) text[--end] = static_cast<char>('0' + number % 10);
  };
  write_digits(4, std::min(int{date.year()}, 9999));
  write_digits(7, unsigned{date.month()});
  write_digits(10, unsigned{date.day()});
  write_digits(13, clock.hours().count());
  write_digits(16, clock.minutes().count());
  write_digits(19, clock.seconds().count());
  write_digits(23, clock.subseconds().count());
  return text;
}

std::optional<Time> parse_time(std::string_view text) {
  // RFC 3339 allows "t", "z", and a space for "T".
  std::string normalized(text);
  for (char& c : normalized) c = c == ' ' || c == 't' ? 'T' : c == 'z' ? 'Z' : c;
  if (normalized.ends_with('Z')) normalized.replace(normalized.size() - 1, 1, "+00");
  // Parsing a fraction of more than three digits into milliseconds would misread the offset.
  const std::size_t dot = normalized.find('.');
  const std::size_t fraction_end = normalized.find_first_not_of("0123456789", dot + 1);
  if (dot != std::string::npos && fraction_end > dot + 4) {
    normalized.erase(dot + 4, fraction_end - (dot + 4));
  }
  for (const char* format : {"%FT%T%Ez", "%FT%T%z"}) {
    std::istringstream stream(normalized);
    Time time;
    if (std::chrono::from_stream(stream, format, time) && stream.peek() == EOF) return time;
  }
  return std::nullopt;
}

}  // namespace holdpoint
