#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "policy/base/time.hpp"

namespace holdpoint {
class JsonWriter;
}

// Values that the gateway read from the upstream for an approval. The agent must never see them.
namespace holdpoint::approval {

struct LookupField {
  std::string name;
  std::string value;  // redacted and truncated; empty unless the lookup succeeded
  bool must_not_change = false;
  std::string digest;  // of the lookup's target and the whole value
  bool operator==(const LookupField&) const = default;
};

struct LookupResult {
  // The numbers are part of the stored format. `skipped`: the call lacks a field of the path.
  enum class Status : std::uint8_t { ok, failed, skipped };

  std::string name, path;
  Status status = Status::failed;
  std::string problem;  // empty if `ok`; contains nothing of the response's body
  Time read_at;
  std::vector<LookupField> fields;
  bool operator==(const LookupResult&) const = default;
};

// One reading of all the lookups of a call.
struct Lookups {
  std::string summary;  // with the looked-up values; empty if the call has none
  std::vector<LookupResult> results;
  bool operator==(const Lookups&) const = default;
};

// Whether `result` has a `must_not_change` field and was not skipped.
bool is_precondition(const LookupResult& result);

// Why an approved call must not be sent now. `reason` is shown to the agent, so it has only names
// from the policy.
struct PreconditionFailure {
  bool is_permanent = false;  // otherwise the fields could not be read this time
  std::string reason;
};

// Compares the `must_not_change` fields of `current` with their values in `parked`.
std::optional<PreconditionFailure> check_preconditions(const std::vector<LookupResult>& parked,
                                                       const std::vector<LookupResult>& current);

// Writes the approval's member `lookups`. `current` is a later reading, and may be empty.
void write_lookups(JsonWriter& out, const std::vector<LookupResult>& parked,
                   const std::vector<LookupResult>& current);

}  // namespace holdpoint::approval
