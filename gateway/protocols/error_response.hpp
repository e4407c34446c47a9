#pragma once

#include "policy/base/http_error.hpp"
#include "policy/base/message.hpp"
#include "policy/protocols/attributes.hpp"

namespace holdpoint::protocols {

// Renders `error` in the form that the protocol's clients display, with Content-Type,
// Holdpoint-Code, Holdpoint-Approval and the retry hints. The status may change: MCP and Slack
// clients need 200. Before the body is read, `attributes` has only the protocol.
// `user_agent` selects the forms that git, gh, kubectl and npm need.
Response render_error(const HttpError& error, const policy::ProtocolAttributes& attributes = {},
                      std::string_view user_agent = {});

}  // namespace holdpoint::protocols
