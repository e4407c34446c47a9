#include "policy/base/period.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <tuple>

#include "policy/base/ascii.hpp"
#include "policy/base/printable.hpp"

namespace holdpoint {
namespace {

std::optional<Time> parse_period_bound(std::string_view text, Time now) {
  constexpr std::string_view unit_names = "smhdw";
  constexpr std::array<std::int64_t, 5> unit_seconds{1, 60, 3600, 86'400, 604'800};
  const auto unit = unit_names.find(text.back());
  const auto count = ascii::parse_integer<std::uint32_t>(text.substr(0, text.size() - 1));
  if (count && unit != std::string_view::npos) {
    return std::max(Time(now - std::chrono::seconds(*count * unit_seconds.at(unit))), Time{});
  }
  // A "+" that was not percent-encoded in a query arrives as a space.
  std::string time(text);
  if (time.size() > 10 && time[10] == ' ') time[10] = 'T';
  std::ranges::replace(time, ' ', '+');
  return parse_time(time.contains(':') ? time : time + "T00:00:00Z");
}

}  // namespace

Expected<Period> parse_period(std::string_view since, std::string_view until, Time now,
                              std::string_view name_prefix) {
  Period period;
  for (const auto& [name, text, bound] : {std::tuple{"since", ascii::trim(since), &period.since},
                                          {"until", ascii::trim(until), &period.until}}) {
    if (text.empty()) continue;
    *bound = parse_period_bound(text, now);
    if (*bound) continue;
    return std::unexpected(Error{
        fmt::format("{}{} must look like 2027-01-31 or 2027-01-31T09:30:00Z, or be an age such as "
                    "90s, 30m, 12h, 7d or 2w, not {}",
                    name_prefix, name, quote_text(text))});
  }
  if (period.since && period.until && *period.since > *period.until) {
    return std::unexpected(
        Error{fmt::format("{0}since ({1}) is later than {0}until ({2})", name_prefix,
                          format_time(*period.since), format_time(*period.until))});
  }
  return period;
}

}  // namespace holdpoint
