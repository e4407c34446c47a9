#pragma once

#include <string>
#include <string_view>

#include "policy/base/message.hpp"
#include "policy/body/body_view.hpp"
#include "policy/protocols/protocol.hpp"

namespace holdpoint::policy {

// Returns a short text that is equal for two calls exactly if they are duplicates: same method,
// target, headers and body. It may contain secrets, so store only a keyed hash of it.
// These are ignored: trace, telemetry, retry-count, session and idempotency headers (including
// `idempotency_header`), Holdpoint-* headers, the order of different headers, compression, JSON key
// order and spacing, a multipart boundary, a JSON-RPC `id` or `params._meta`, an A2A `messageId`,
// and the pack of a git push. `headers` must not contain the caller's credential.
std::string build_canonical_call(Protocol protocol, std::string_view method,
                                 std::string_view target, HeaderViews headers, const BodyView& body,
                                 std::string_view idempotency_header = {});

// The two steps of build_canonical_call(), for a caller that also needs its parts.
struct CanonicalParts {
  std::string body, headers;
};
CanonicalParts build_canonical_parts(Protocol protocol, HeaderViews headers, const BodyView& body,
                                     std::string_view idempotency_header = {});
std::string join_canonical_parts(Protocol protocol, std::string_view method,
                                 std::string_view target, const CanonicalParts& parts);

}  // namespace holdpoint::policy
