#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "gateway/protocols/links.hpp"
#include "gateway/protocols/message_filter.hpp"
#include "policy/protocols/attributes.hpp"

namespace holdpoint::protocols {

// True for MCP's `tools/list` and GET streams, and for an A2A agent card. `target` is relative to
// the base URL.
bool needs_response_filter(const policy::ProtocolAttributes& attributes, std::string_view method,
                           std::string_view target);

// Whether the policy allows or gates some call of this MCP tool.
using ToolIsCallable = std::function<bool(std::string_view tool)>;

// For a call that needs one. Null if the response is neither JSON nor an event stream. The filter
// keeps its own copy of `mapping`.
std::unique_ptr<ResponseFilter> make_response_filter(const policy::ProtocolAttributes& attributes,
                                                     std::string_view content_type,
                                                     const UrlMapping& mapping,
                                                     ToolIsCallable is_callable);

}  // namespace holdpoint::protocols
