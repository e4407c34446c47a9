#pragma once

#include "policy/base/http_error.hpp"
#include "policy/base/message.hpp"
#include "policy/protocols/aws.hpp"

namespace holdpoint::protocols {

// Sets the body and Content-Type of `response`. `name` is the exception's name in AWS clients.
void write_aws_error(Response& response, const HttpError& error, std::string_view name,
                     policy::AwsErrorFormat format);

}  // namespace holdpoint::protocols
