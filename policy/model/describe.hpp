#pragma once

#include <cstdint>
#include <string>

#include "policy/model/policy.hpp"

// Short descriptions of policy elements, for messages and tables. They are safe to print to a
// terminal.
namespace holdpoint::policy {

// "GET, POST", or "any method".
std::string format_description(Methods methods);
// "POST /v1/refunds" or "tool send_mail": the entry's selectors, without its conditions.
std::string describe_target(const Entry& entry);
// As format_description(entry), with `methods` substituted for the entry's own.
std::string format_description(const Entry& entry, Methods methods);
// "body.amount gt 1000"
std::string format_description(const Condition& condition,
                               std::size_t max_operand_count = SIZE_MAX);
// The target, then " when " and the conditions.
std::string format_description(const Entry& entry);
// Explains why `entry` was an indeterminate match.
std::string_view describe_indeterminacy(const Entry& entry);
// "2 of role:finance, role:ops"
std::string format_description(const ApproverSpec& deciders);
// "body.amount of POST /v1/refunds: at most 500 per agent in 60 s; an excess is refused"
std::string format_description(const Budget& budget);

}  // namespace holdpoint::policy
