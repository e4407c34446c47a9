#include "policy/match/lookup_plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/json_writer.hpp"
#include "policy/base/unicode.hpp"
#include "policy/body/json.hpp"
#include "policy/body/redacted_value.hpp"
#include "policy/model/money.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::size_t max_lookup_argument_bytes = 256;

// Percent-encoding is not enough, since some servers decode a path twice or normalize it by NFKC
// before routing.
bool is_single_segment(const Api& api, const std::string& value) {
  const auto is_valid = [&](std::string_view text) {
    return text.find_first_of("%?#;\\") == std::string_view::npos && !text.empty() &&
           !text.starts_with('/') &&
           validate_path('/' + percent_encode(text), {api.encoded_slashes, false}).empty();
  };
  return is_valid(value) && is_valid(fold_nfkc(value));
}

void write_sorted_json(JsonWriter& out, Value value) {
  if (value.is_array()) {
    out.begin_array();
    for (const Value item : value.get_items()) write_sorted_json(out, item);
    out.end_array();
  } else if (value.is_object()) {
    std::vector<Member> members;
    for (const Member member : value.get_members()) members.push_back(member);
    std::ranges::stable_sort(members, {}, &Member::key);
    out.begin_object();
    for (const Member& member : members) write_sorted_json(out.write_key(member.key), member.value);
    out.end_object();
  } else {
    write_json(out, value);
  }
}

}  // namespace

std::string format_summary(const PartialSummary& summary, const LookupResponses* responses,
                           const Redaction& redaction) {
  const auto resolve_term = [&](const PartialSummary::Term& term) -> std::optional<std::string> {
    if (term.lookup_field == nullptr) return term.text;
    if (responses == nullptr) return std::nullopt;
    const auto response = responses->find(term.lookup_field->name);
    if (response == responses->end()) return std::nullopt;
    std::string text = format_response_field(response->second, term.lookup_field->path, redaction);
    if (text != "null") return text;
    response->second.visit_matches(term.lookup_field->path, [&](const Field& field) {
      if (field.value.get_type() == Value::Type::null) text = "(not set)";
    });
    return text;
  };
  std::string text;
  for (const auto& part : summary.parts) {
    const std::string value =
        resolve_term(part.value).value_or(responses == nullptr ? "(hidden)" : "(not read)");
    if (!part.currency) {
      text += value;
      continue;
    }
    const std::string currency = resolve_term(*part.currency).value_or("");
    // Only a code that the policy's author wrote confirms that the API follows ISO 4217 for it.
    text += !part.has_fixed_currency && has_disputed_minor_unit(currency)
                ? format_minor_units(value, currency)
                : format_money(value, currency);
  }
  return text;
}

LookupRequest build_lookup_request(
    const Api& api, const Lookup& lookup,
    const std::function<LookupArgument(const CallField&)>& read_argument) {
  using enum LookupRequest::State;
  const auto make_unsent = [&](LookupRequest::State state, std::string problem) {
    return LookupRequest{&lookup, state, {}, lookup.path.text, std::move(problem)};
  };
  LookupRequest request{.lookup = &lookup};
  for (const auto& part : lookup.path.parts) {
    request.target += part.literal;
    request.redacted_target += part.literal;
    if (!part.field) continue;
    const std::string& name = part.field->text;
    const LookupArgument argument = read_argument(*part.field);
    if (argument.state == Field::State::missing) {
      return make_unsent(skipped, "the call has no " + name);
    }
    if (argument.state == Field::State::ambiguous) {
      return make_unsent(invalid, name + " is not a single string or number");
    }
    if (argument.value.empty() || argument.value.size() > max_lookup_argument_bytes) {
      return make_unsent(invalid, fmt::format("{} is empty or longer than {} bytes", name,
                                              max_lookup_argument_bytes));
    }
    if (!request.target.contains('?') && !is_single_segment(api, argument.value)) {
      return make_unsent(invalid, name + " is not valid as one path segment");
    }
    const std::string encoded = percent_encode(argument.value);
    request.target += encoded;
    request.redacted_target += argument.is_redacted ? std::string(redacted_text) : encoded;
  }
  return request;
}

std::string format_response_field(const Fields& response, const FieldPath& path,
                                  const Redaction& redaction) {
  std::string text = format_summary_field(response, path, redaction);
  if (text == missing_text) return std::string(absent_field_text);
  if (text == ambiguous_text) return "(unclear in the response)";
  return text;
}

std::optional<std::string> hash_response_field(const Fields& response, const FieldPath& path) {
  std::string json;
  JsonWriter out(json);
  for (FieldPath ancestor = path; !ancestor.steps.empty(); ancestor.steps.pop_back()) {
    bool is_ambiguous = false, is_found = false;
    response.visit_matches(ancestor, [&](const Field& field) {
      is_ambiguous |= field.state == Field::State::ambiguous;
      is_found |= field.state == Field::State::found;
      write_sorted_json(out, field.value);
    });
    if (is_ambiguous) return std::nullopt;
    if (is_found) return compute_sha256(json);
  }
  write_sorted_json(out, response.document.get_root());
  return compute_sha256(json);
}

}  // namespace holdpoint::policy
