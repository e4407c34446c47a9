#include "approval/lookup_result.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "policy/base/json_writer.hpp"

namespace holdpoint::approval {
namespace {

// Returns the field `name` of the lookup `lookup_name`, or null if it was not read.
const LookupField* find_read_field(const std::vector<LookupResult>& results,
                                   const std::string& lookup_name, const std::string& name) {
  const auto result = std::ranges::find(results, lookup_name, &LookupResult::name);
  if (result == results.end() || result->status != LookupResult::Status::ok) return nullptr;
  const auto field = std::ranges::find(result->fields, name, &LookupField::name);
  return field == result->fields.end() ? nullptr : &*field;
}

// With `parked`, each field also says whether it differs from its value there.
void write_reading(JsonWriter& out, const LookupResult& result,
                   const std::vector<LookupResult>* parked) {
  constexpr std::array<std::string_view, 3> status_names{"ok", "failed", "skipped"};
  out.write_field("status", status_names.at(std::to_underlying(result.status)))
      .write_field_or_null("problem", result.problem)
      .write_field("read_at", format_time(result.read_at));
  out.write_key("fields").begin_array();
  for (const LookupField& field : result.fields) {
    if (result.status != LookupResult::Status::ok) break;
    out.begin_object().write_field("name", field.name).write_field("value", field.value);
    out.write_field("must_not_change", field.must_not_change);
    if (parked != nullptr) {
      const LookupField* const before = find_read_field(*parked, result.name, field.name);
      out.write_field("changed", before != nullptr && before->digest != field.digest);
    }
    out.end_object();
  }
  out.end_array();
}

}  // namespace

bool is_precondition(const LookupResult& result) {
  return result.status != LookupResult::Status::skipped &&
         std::ranges::any_of(result.fields, &LookupField::must_not_change);
}

std::optional<PreconditionFailure> check_preconditions(const std::vector<LookupResult>& parked,
                                                       const std::vector<LookupResult>& current) {
  std::vector<std::string> changed_names;
  std::optional<PreconditionFailure> read_failure;
  for (const LookupResult& result : current) {
    if (!is_precondition(result)) continue;
    for (const LookupField& field : result.fields) {
      if (!field.must_not_change) continue;
      std::string name = fmt::format("lookup.{}.{}", result.name, field.name);
      const LookupField* const before = find_read_field(parked, result.name, field.name);
      if (before == nullptr) {
        return PreconditionFailure{
            true, name + " must not change, and was not read when the call was parked"};
      }
      if (result.status != LookupResult::Status::ok) {
        read_failure = PreconditionFailure{false, name + " must not change, and could not be read"};
      } else if (before->digest != field.digest) {
        changed_names.push_back(std::move(name));
      }
    }
  }
  if (changed_names.empty()) return read_failure;
  return PreconditionFailure{
      true, fmt::format("{} changed after the call was parked", fmt::join(changed_names, ", "))};
}

void write_lookups(JsonWriter& out, const std::vector<LookupResult>& parked,
                   const std::vector<LookupResult>& current) {
  out.write_key("lookups").begin_array();
  for (const LookupResult& result : parked) {
    out.begin_object().write_field("name", result.name).write_field("path", result.path);
    write_reading(out, result, nullptr);
    out.write_field("blocks_send",
                    is_precondition(result) && result.status != LookupResult::Status::ok);
    out.write_key("now");
    const auto later = std::ranges::find(current, result.name, &LookupResult::name);
    if (later == current.end() || later->status == LookupResult::Status::skipped) {
      out.write_null();
    } else {
      write_reading(out.begin_object(), *later, &parked);
      out.end_object();
    }
    out.end_object();
  }
  out.end_array();
}

}  // namespace holdpoint::approval
