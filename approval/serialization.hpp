#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "approval/record.hpp"
#include "approval/standing.hpp"
#include "policy/base/message.hpp"

// The bytes that the ledger seals. Each begins with a format number, and decoding gives nothing
// for any other.
namespace holdpoint::approval {

// The fields that only retention changes, and the others. A transition stores only the state.
std::string encode_header(const Record& record);
std::string encode_state(const Record& record);
std::string encode_value(const StandingPermission& standing);
std::string encode_value(const Request& request);
std::string encode_value(const Response& response);

// With an empty `state`, `header` is a whole record of format 1.
std::optional<Record> decode_record(std::string_view header, std::string_view state);
std::optional<StandingPermission> decode_standing(std::string_view bytes);
std::optional<Request> decode_request(std::string_view bytes);
std::optional<Response> decode_response(std::string_view bytes);

}  // namespace holdpoint::approval
