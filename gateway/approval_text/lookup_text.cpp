#include "gateway/approval_text/lookup_text.hpp"

#include <fmt/format.h>

#include <string>
#include <utility>

#include "gateway/approval_text/escape.hpp"

namespace holdpoint::approval_text {
namespace {

// `later_fields` are those of a later reading, and may be absent.
std::string format_lookup_field(policy::Value field, policy::Value later_fields) {
  std::string line =
      get_escaped_member(field, "name") + ": " + quote_and_escape(field["value"].get_text());
  for (const policy::Value later : later_fields.get_items()) {
    if (later["name"].get_text() != field["name"].get_text()) continue;
    if (later["changed"].get_text() != "true") return line + ", unchanged";
    return line + ", now " + quote_and_escape(later["value"].get_text());
  }
  return field["must_not_change"].get_text() == "true" ? line + " (must not change)" : line;
}

}  // namespace

Lines format_lookups(policy::Value approval, std::string_view indent) {
  Lines lines;
  for (const policy::Value lookup : approval["lookups"].get_items()) {
    const auto get_member = [&](std::string_view key) { return get_escaped_member(lookup, key); };
    const bool is_read = get_member("status") == "ok";
    if (is_read) {
      lines.push_back(fmt::format("Lookup {}, read from the API at {} (GET {}):",
                                  get_member("name"), get_member("read_at"), get_member("path")));
    } else {
      lines.push_back(fmt::format("Lookup {} {}: {}", get_member("name"), get_member("status"),
                                  get_member("problem")));
    }
    const policy::Value later = lookup["now"];
    for (const policy::Value field : (is_read ? lookup : later)["fields"].get_items()) {
      lines.push_back(
          fmt::format("{}{}{}", indent, is_read ? "" : "now ",
                      format_lookup_field(field, is_read ? later["fields"] : policy::Value())));
    }
    if (!later.is_object()) continue;
    const std::string problem = get_escaped_member(later, "problem");
    lines.push_back(fmt::format(
        "{}{} at {}{}", indent, problem.empty() ? "Read again" : "Could not be read again",
        get_escaped_member(later, "read_at"), problem.empty() ? "" : ": " + problem));
  }
  return lines;
}

Lines format_lookup_warnings(policy::Value approval) {
  Lines lines;
  for (const policy::Value lookup : approval["lookups"].get_items()) {
    if (lookup["status"].get_text() != "failed") continue;
    std::string line =
        fmt::format("Warning: the lookup {} failed.", get_escaped_member(lookup, "name"));
    if (lookup["blocks_send"].get_text() == "true" && approval["status"].get_text() == "pending") {
      line += " Its must_not_change fields cannot be compared, so this call will not be sent.";
    }
    lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace holdpoint::approval_text
