#include "gateway/http/http_date.hpp"
#include "gateway/net/wall_time.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>
#include <string>

namespace holdpoint::http {
namespace {

// The process never calls setlocale(), so day and month names are in English.
constexpr const char* imf_date_format = "%a, %d %b %Y %H:%M:%S GMT";

}  // namespace

std::string_view format_current_date() {
  thread_local std::time_t formatted_time = 0;
  thread_local std::array<char, 32> text{};
  if (const std::time_t now = std::time(nullptr); now != formatted_time) {
    formatted_time = now;
    std::tm fields{};
    (void)std::strftime(text.data(), text.size(), imf_date_format, gmtime_r(&now, &fields));
  }
  return text.data();
}

std::optional<Time> parse_http_date(std::string_view text) {
  const std::string terminated(text);
  for (const char* format :
       {imf_date_format, "%a, %d-%b-%y %H:%M:%S GMT", "%a %b %d %H:%M:%S %Y"}) {
    std::tm fields{};
    const char* const end = strptime(terminated.c_str(), format, &fields);
    if (end != nullptr && *end == '\0') return Time(std::chrono::seconds(timegm(&fields)));
  }
  return std::nullopt;
}

Duration parse_retry_after(const Headers& headers) {
  const std::string_view value = find_header(headers, "Retry-After").value_or("");
  std::chrono::duration<double> delay{};
  if (const auto retry_time = parse_http_date(value)) {
    // The server's own Date makes the delay independent of clock skew.
    const auto now = get_wall_time();
    delay = *retry_time - parse_http_date(find_header(headers, "Date").value_or("")).value_or(now);
  } else {
    double seconds = 0;  // some servers send a decimal
    std::from_chars(value.data(), value.data() + value.size(), seconds);
    delay = decltype(delay)(seconds);
  }
  if (!(delay.count() > 0)) return {};  // also for NaN
  return std::chrono::ceil<Duration>(std::min<decltype(delay)>(delay, std::chrono::years(1)));
}

}  // namespace holdpoint::http
