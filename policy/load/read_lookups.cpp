#include "policy/load/read_lookups.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <string>
#include <utility>

#include "policy/base/ascii.hpp"
#include "policy/base/printable.hpp"
#include "policy/load/value_readers.hpp"
#include "policy/model/path.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::size_t max_lookups_per_rule = 4, max_fields_per_lookup = 16;

Summary read_lookup_path(const yaml::Value& value) {
  auto path = read_summary(value);
  if (!path) return {};
  std::string sample;
  for (const auto& part : path->parts) {
    sample += part.literal + (part.field ? "x" : "");
    if (part.has_money_filter() || (part.field && part.field->is_lookup())) {
      value.report_error("may have only fields of the call, with no filter and no other lookup");
    } else if (part.field &&
               std::ranges::contains(part.field->path.steps, FieldPath::Step::Kind::wildcard,
                                     &FieldPath::Step::kind)) {
      value.report_error(fmt::format("has {}, which may be several values; write [0] for [*]",
                                     quote_text(part.field->text)));
    }
  }
  const auto [sample_path, sample_query] = ascii::split_once(sample, '?');
  if (const auto reason = validate_path(sample_path, {true, true}); !reason.empty()) {
    value.report_error(reason);
  } else if (sample.contains('#') || (!sample_query.empty() && !ascii::is_visible(sample_query))) {
    value.report_error("has a character that must be percent-encoded");
  }
  return std::move(*path);
}

void read_response_fields(const yaml::Value& list, bool must_not_change, Lookup& lookup) {
  for (const yaml::Value& item : list.read_nonempty_list()) {
    const auto text = item.read_nonblank_text();
    if (!text) continue;
    auto path = FieldPath::parse_path(*text);
    if (!path) {
      item.report_error("is not a field: " + path.error().message);
    } else if (text->find_first_of("|{},") != std::string::npos) {
      item.report_error("must be one field of the response, such as billing_details.name, not " +
                        quote_text(*text));
    } else if (const auto known =
                   std::ranges::find(lookup.fields, *path, &Lookup::ResponseField::path);
               known != lookup.fields.end()) {
      known->must_not_change |= must_not_change;
    } else {
      lookup.fields.push_back({std::move(*path), must_not_change});
    }
  }
}

}  // namespace

std::vector<Lookup> read_lookups(const yaml::Value& value) {
  static const RE2 name_syntax("[A-Za-z][A-Za-z0-9_-]{0,31}");
  std::vector<Lookup> lookups;
  for (const auto& member : value.read_members()) {
    if (!RE2::FullMatch(member.key, name_syntax)) {
      value.report_error(fmt::format(
          "has the name {}, which must be a letter and up to 31 more letters, digits, _ or -",
          quote_text(member.key)));
    }
    const yaml::Fields fields = member.value.read_map({"path", "show", "must_not_change"});
    Lookup lookup{member.at, member.key, read_lookup_path(fields.require_key("path")), {}};
    read_response_fields(fields["show"], false, lookup);
    read_response_fields(fields["must_not_change"], true, lookup);
    if (lookup.fields.size() > max_fields_per_lookup) {
      fields.report_error(fmt::format("has {} fields in show and must_not_change; the limit is {}",
                                      lookup.fields.size(), max_fields_per_lookup));
    }
    lookups.push_back(std::move(lookup));
  }
  if (lookups.size() > max_lookups_per_rule) {
    value.report_error(
        fmt::format("has {} lookups; the limit is {}", lookups.size(), max_lookups_per_rule));
  }
  return lookups;
}

}  // namespace holdpoint::policy
