#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/base/error.hpp"
#include "policy/base/message.hpp"
#include "policy/body/body_view.hpp"
#include "policy/body/redaction.hpp"

namespace holdpoint::policy {

inline constexpr std::string_view masked_text_note =
    "A text in the call holds fields of its own, and one is masked. If the upstream takes it as "
    "plain text, you have not seen all of it.";

// A call's content as an approver sees it. The first three members are JSON: see RedactedValue.
struct RedactedRequest {
  std::string query;    // an object, with `a[b]=1` nested
  std::string headers;  // an object, with names in lower case
  std::string body;     // null, the JSON value, an object of fields, or a string of text
  std::string_view body_kind;
  std::vector<std::string> notes;  // the gateway's warnings for the approver, as sentences
};

// `headers` are those that will be sent, without the gateway's credential. Rejects a call that
// exceeds a limit, or whose malformed body contains a `redact` name.
[[nodiscard]] std::expected<RedactedRequest, HttpError> redact_request(std::string_view query,
                                                                       HeaderViews headers,
                                                                       const BodyView& body,
                                                                       const Redaction& redaction);

}  // namespace holdpoint::policy
