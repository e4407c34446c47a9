#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/model/policy.hpp"

// What a gated call's lookups request, and how their responses are shown. Pointers refer to the
// Api.
namespace holdpoint::policy {

// A summary whose call fields are filled in and whose lookup fields are not.
struct PartialSummary {
  struct Term {
    std::string text;
    const CallField* lookup_field = nullptr;  // if set, it provides the text
  };
  struct Part {
    Term value;
    std::optional<Term> currency;  // set by the `money` filter
    bool has_fixed_currency = false;
  };
  std::vector<Part> parts;
};

// The parsed responses of the lookups that succeeded, by name.
using LookupResponses = std::map<std::string, Fields, std::less<>>;

// With `responses` null, returns the summary for a reader who may not see looked-up values.
std::string format_summary(const PartialSummary& summary, const LookupResponses* responses,
                           const Redaction& redaction);

struct LookupRequest {
  enum class State : std::uint8_t {
    ready,
    skipped,  // the call lacks a field of the path
    invalid,  // a field of the path is ambiguous, or is not one path segment
  };
  const Lookup* lookup = nullptr;
  State state = State::ready;
  std::string target;           // relative to the base URL; valid if `ready`
  std::string redacted_target;  // the path template, unless `ready`
  std::string problem;          // empty if `ready`
};

struct LookupPlan {
  std::vector<LookupRequest> requests;
  PartialSummary summary;
};

// A field of the call, as read for a lookup's path.
struct LookupArgument {
  Field::State state = Field::State::missing;
  std::string value;
  bool is_redacted = false;
};

LookupRequest build_lookup_request(
    const Api& api, const Lookup& lookup,
    const std::function<LookupArgument(const CallField&)>& read_argument);

inline constexpr std::string_view absent_field_text = "(not in the response)";

// Returns the redacted and truncated text of the field `path` of `response`.
std::string format_response_field(const Fields& response, const FieldPath& path,
                                  const Redaction& redaction);

// Returns a hash of the whole value of the field `path`, which ignores the order of object members.
// If the field is absent, hashes its nearest existing ancestor, so that a misspelled name does not
// disable the comparison. Returns nullopt if the field is ambiguous.
std::optional<std::string> hash_response_field(const Fields& response, const FieldPath& path);

}  // namespace holdpoint::policy
