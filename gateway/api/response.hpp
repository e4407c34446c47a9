#pragma once

#include <string>

#include "approval/errors.hpp"
#include "policy/base/error.hpp"
#include "policy/base/message.hpp"

namespace holdpoint::api {

using ApiResult = std::expected<Response, HttpError>;

Response build_json_response(std::string json);

// RFC 9457 problem details.
Response build_problem_response(const HttpError& error);

inline HttpError make_malformed_error(std::string message) {
  return {400, "malformed", std::move(message)};
}

}  // namespace holdpoint::api
