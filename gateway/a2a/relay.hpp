#pragma once

#include <functional>
#include <optional>
#include <string>

#include "gateway/a2a/call.hpp"
#include "policy/body/redaction.hpp"

namespace holdpoint::a2a {

// POSTs `json` to the peer with the API's credential. Returns the decoded and masked response body,
// or nullopt on an error.
using PeerQuery = std::function<Task<std::optional<std::string>>(std::string json)>;

// Determines which calls an approving message would trigger, from the ledger or else from the
// peer's task, and sets the gate's `relay`, `decides` and `not_after`.
Task<> trace_relay(const Call& call, const PeerQuery& query_peer, const policy::Redaction& redact,
                   approvals::GateDetails& gate);

}  // namespace holdpoint::a2a
