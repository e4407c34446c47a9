#pragma once

#include <optional>
#include <string>

#include "gateway/protocols/links.hpp"
#include "policy/body/document.hpp"

namespace holdpoint::protocols {

// An A2A agent card, or a response that has one, with the gateway's URLs in place of the peer's.
// Returns nullopt for any other message.
std::optional<std::string> rewrite_agent_card(policy::Value message, const UrlMapping& mapping);

}  // namespace holdpoint::protocols
