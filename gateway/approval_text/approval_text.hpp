#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/body/document.hpp"

// An approval in plain text, for a terminal and for Slack.
namespace holdpoint::approval_text {

// Returns a member's text with invisible characters escaped. Empty if it is null or absent.
std::string get_escaped_member(policy::Value object, std::string_view key);

// Parses JSON that contains approvals, with a depth limit that allows for their request bodies. The
// root is absent if `json` is invalid.
policy::Document parse_approvals(std::string_view json);

// The rule's summary, or else the method and the path.
std::string format_title(policy::Value approval);

using Lines = std::vector<std::string>;

// No line is truncated, and all are escaped. Each field is one line with its string in quotes, so
// that a value cannot imitate another field.
struct ApprovalText {
  std::string title;
  Lines warnings;
  Lines metadata;  // status, requester, agent, rule and approvers
  Lines lookups;   // what the gateway read from the API
  Lines request;   // the method, path, query, body and headers; empty without the content
  Lines claims;    // the agent's unverified reason, tool and run
  Lines decisions;
};

// `indent` is put before a field once for each level of nesting.
ApprovalText format_approval(policy::Value approval, std::string_view indent);

}  // namespace holdpoint::approval_text
