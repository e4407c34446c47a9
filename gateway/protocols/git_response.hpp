#pragma once

#include <string_view>

#include "policy/base/http_error.hpp"
#include "policy/base/message.hpp"
#include "policy/protocols/git.hpp"

namespace holdpoint::protocols {

// Returns the status, Content-Type and body with which git displays `text`, the formatted `error`.
// `request` is null if the call was not parsed as a smart HTTP request.
Response render_git_error(const HttpError& error, std::string_view text,
                          const policy::GitRequest* request);

// Whether `body`, a git-receive-pack result, reports that at least one ref was updated and none
// was rejected.
bool is_successful_push_report(std::string_view body);

}  // namespace holdpoint::protocols
