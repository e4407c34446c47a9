#pragma once

#include "policy/base/message.hpp"
#include "policy/protocols/attributes.hpp"

namespace holdpoint::protocols {

// Gives each JSON-RPC response in a stored, uncompressed `response` the id in `attributes`. It
// handles JSON and event streams, and leaves other bodies unchanged.
void adapt_replayed_response(Response& response, const policy::ProtocolAttributes& attributes);

}  // namespace holdpoint::protocols
