#pragma once

#include <string>

#include "gateway/pipeline/request_context.hpp"

// The pipeline steps that are specific to a git push.
namespace holdpoint::pipeline {

// Buffers the start of the body, up to at least the end of the command list, and returns it.
Task<std::expected<std::string_view, HttpError>> read_git_commands(http::ServerStream& stream);

// Reads and drops the rest of the body. git reads the response only after it has sent the pack.
Task<> discard_git_pack(http::ServerStream& stream);

// Returns the JSON that approvers see in place of the body, which has `body_size` bytes.
std::string format_git_push(const policy::GitPush& push, std::size_t body_size);

}  // namespace holdpoint::pipeline
