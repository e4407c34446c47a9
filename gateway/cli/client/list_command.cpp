#include "gateway/cli/client/list_command.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

#include "gateway/approval_text/approval_text.hpp"
#include "gateway/cli/client/terminal.hpp"
#include "gateway/cli/csv.hpp"
#include "gateway/net/wall_time.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/period.hpp"
#include "policy/base/printable.hpp"
#include "policy/base/unicode.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::cli {
namespace {

struct FilterOption {
  std::string_view option, parameter, help;
  bool is_search = true;  // it makes `all` the default status
  bool is_name = false;
};
constexpr auto filter_options = std::to_array<FilterOption>({
    {"--api", "api", "Only this API's calls", false, true},
    {"--run", "run", "The calls of this run", false, true},
    {"--search", "q", "With all of these words, in any letter case, also in the body"},
    {"--agent", "agent", "This agent's calls", true, true},
    {"--requester", "requester", "Calls made for this person", true, true},
    {"--decided-by", "decided_by", "Calls that this person decided", true, true},
    {"--decision", "decision", "approved, rejected or undecided, whatever the later status"},
    {"--since", "since", "Parked from this age (7d), date or RFC 3339 time"},
    {"--until", "until", "Parked before this age, date or RFC 3339 time"},
});

// Explains an empty result by a name that no approval has, which is probably misspelt. An API or a
// run without approvals is normal for a script that polls, so those only get the message.
Exit report_unknown_names(const Client& client, const Arguments& arguments) {
  for (const auto& filter : filter_options) {
    const auto name = arguments.get_value(filter.option);
    if (!filter.is_name || name.empty()) continue;
    bool is_known = false;
    // `since` selects the search index.
    const auto query =
        fmt::format("limit=1&since=1970-01-01&{}={}", filter.parameter, percent_encode(name));
    const auto listed = client.for_each_approval(query, [&](policy::Value) {
      is_known = true;
      return false;
    });
    if (!listed) return report_error(Exit::refused, listed.error().message);
    if (is_known) continue;
    report_error(Exit::refused, fmt::format("no approval that you may see matches {} {}",
                                            filter.option, quote_text(name)));
    if (filter.is_search) return Exit::refused;
  }
  return Exit::success;
}

constexpr auto csv_member_names = std::to_array<std::string_view>(
    {"approval_id", "created_at", "status", "summary", "agent", "requester", "api", "method",
     "path", "tenant", "run", "upstream_status", "ended_at"});

std::string get_scalar_text(policy::Value value) {
  return value.get_type() == policy::Value::Type::null ? "" : std::string(value.get_text());
}

void print_approval_header() {
  std::vector<std::string> names(csv_member_names.begin(), csv_member_names.end());
  names.insert(names.end(), {"decided_by", "decision", "decided_at", "comment"});
  print_csv_header(names);
}

void print_approval_row(policy::Value approval) {
  std::vector<std::string> cells;
  cells.reserve(csv_member_names.size());
  for (const auto name : csv_member_names) cells.push_back(get_scalar_text(approval[name]));
  for (const auto* const name : {"who", "decision", "at", "comment"}) {
    std::vector<std::string> values;
    for (const auto decision : approval["decisions"].get_items()) {
      values.push_back(get_scalar_text(decision[name]));
    }
    std::erase(values, "");
    cells.push_back(fmt::format("{}", fmt::join(values, ", ")));
  }
  print_csv_row(cells);
}

Expected<std::string> build_list_query(const Arguments& arguments, std::string_view status) {
  // Resolved once, so that an age does not move between pages.
  const auto period = parse_period(arguments.get_value("--since"), arguments.get_value("--until"),
                                   get_wall_time(), "--");
  if (!period) return std::unexpected(period.error());
  auto query = "limit=200&status=" + (status == "all" ? "" : percent_encode(status));
  for (const auto& filter : filter_options) {
    auto value = arguments.get_value(filter.option);
    if (filter.parameter == "since" && period->since) value = format_time(*period->since);
    if (filter.parameter == "until" && period->until) value = format_time(*period->until);
    if (!value.empty()) query += fmt::format("&{}={}", filter.parameter, percent_encode(value));
  }
  return query;
}

}  // namespace

std::vector<Option> list_filter_options() {
  std::vector<Option> options{
      {"--status", "Statuses with commas between, or all (default: pending; all in a search)"}};
  for (const auto& filter : filter_options) {
    options.push_back({std::string(filter.option), std::string(filter.help)});
  }
  options.push_back({"--limit", "At most this many (default: 50; all with --csv)"});
  options.push_back({"--csv", "Print CSV for a spreadsheet", Option::Arity::none});
  options.push_back(make_json_option());
  return options;
}

Exit list_approvals(const Client& client, const Arguments& arguments) {
  const bool is_csv = arguments.has("--csv");
  if (is_csv && arguments.has("--json")) return report_error(Exit::usage, "give --csv or --json");
  std::size_t limit = is_csv ? std::numeric_limits<std::size_t>::max() : 50;
  if (arguments.has("--limit")) {
    limit = ascii::parse_integer<std::size_t>(arguments.get_value("--limit")).value_or(0);
  }
  if (limit == 0) return report_error(Exit::usage, "--limit must be a number, 1 or more");
  const bool is_search = is_csv || std::ranges::any_of(filter_options, [&](const auto& filter) {
                           return filter.is_search && arguments.has(filter.option);
                         });
  std::string status = is_search ? "all" : "pending";
  if (arguments.has("--status")) status = arguments.get_value("--status");
  const auto query = build_list_query(arguments, status);
  if (!query) return report_error(Exit::usage, query.error().message);

  std::vector<std::vector<std::string>> rows{{"ID", "STATUS", "API", "REQUESTER", "AGENT", "CALL"}};
  if (is_search) rows.front().insert(rows.front().end() - 1, {"PARKED", "DECIDED BY"});
  std::vector<std::string> objects;
  std::size_t count = 0;
  bool has_more = false;
  const auto listed = client.for_each_approval(*query, [&](policy::Value approval) {
    has_more = count == limit;
    if (has_more) return false;
    if (count++ == 0 && is_csv) print_approval_header();
    if (is_csv) {
      print_approval_row(approval);
      return true;
    }
    const auto get_member = [&](std::string_view key) {
      return approval_text::get_escaped_member(approval, key);
    };
    objects.push_back(policy::to_json(approval));
    rows.push_back({get_member("approval_id").substr(0, short_id_size), get_member("status"),
                    get_member("api"), get_member("requester"), get_member("agent")});
    if (is_search) {
      std::vector<std::string> deciders;
      for (const auto decision : approval["decisions"].get_items()) {
        deciders.push_back(approval_text::get_escaped_member(decision, "who"));
      }
      rows.back().push_back(get_member("created_at").substr(0, 16) + 'Z');
      rows.back().push_back(fmt::format("{}", fmt::join(deciders, ", ")));
    }
    rows.back().push_back(policy::truncate_text(approval_text::format_title(approval), 70));
    return true;
  });
  if (!listed) return report_error(Exit::refused, listed.error().message);
  if (count == 0 && report_unknown_names(client, arguments) != Exit::success) return Exit::refused;
  if (is_csv) {
    if (count == 0) print_approval_header();
    if (has_more) report_error(Exit::success, "there are more: raise --limit");
  } else if (arguments.has("--json")) {
    print_ascii_json(
        fmt::format(R"({{"approvals":[{}],"more":{}}})", fmt::join(objects, ","), has_more));
  } else if (count == 0) {
    fmt::print("{}\n", status == "pending" ? "Nothing is waiting." : "There are none.");
  } else {
    print_columns(rows);
    if (has_more) fmt::print("There are more: raise --limit.\n");
  }
  return Exit::success;
}

}  // namespace holdpoint::cli
