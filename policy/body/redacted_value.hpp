#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/body/field.hpp"
#include "policy/body/redaction.hpp"

// Formats values for approvers: complete, except for the fields that `redact` names.
namespace holdpoint::policy {

inline constexpr std::string_view missing_text = "(not given)";
inline constexpr std::string_view ambiguous_text = "(unclear: read the whole call)";

// The JSON has exact numbers and no repeated key, so no parser drops a value: a repeated name of a
// form has a list, and a repeated JSON key has {"(repeated key)": [each value]}. Bytes that are not
// text are {"bytes", "sha256", "base64"}.
struct RedactedValue {
  std::string json;
  bool has_duplicate_key = false;
  bool masks_within_text = false;     // as in JSON that is itself the value of a field
  bool has_unmaskable_field = false;  // so the whole string that contains it is masked
  std::vector<std::string> warnings;  // the type and size of long or structured masked values
  std::size_t unreported_size = 0;    // of the masked values that `warnings` omits, in bytes
};

RedactedValue redact_value(Value value, bool from_form, const Redaction& redaction);
// Parameters that carry credentials are always masked.
RedactedValue redact_query(Value query, const Redaction& redaction);
// `headers` has one member for each header. Those that carry credentials are always masked.
RedactedValue redact_header_object(Value headers, const Redaction& redaction);
// For a body that has no fields.
RedactedValue redact_bytes(std::string_view bytes, bool is_xml, const Redaction& redaction);

// Whether approvers cannot see all of the scalar at `path`.
bool is_masked_field(const Fields& fields, const FieldPath& path, const Redaction& redaction,
                     bool is_query);

// For a `{field}` of a summary: its values joined by commas. A missing, ambiguous or truncated
// value is labelled.
std::string format_summary_field(const Fields& fields, const FieldPath& path,
                                 const Redaction& redaction);
// Like format_summary_field for one string, such as a header value.
std::string format_summary_text(std::string_view name, std::string_view text,
                                const Redaction& redaction);

}  // namespace holdpoint::policy
