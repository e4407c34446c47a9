#pragma once

#include <span>
#include <string>

#include "policy/base/json_writer.hpp"
#include "policy/base/message.hpp"
#include "policy/match/evaluate.hpp"

namespace holdpoint::policy {

// A call that is evaluated but never sent.
struct SampleCall {
  std::string api;
  Request request;  // the target is under the API's base URL
  std::string agent, requester;
};

// If a body has no Content-Type, sets JSON or form by its first character. Removes an empty
// Content-Type.
void assume_content_type(Request& request);

struct SampleRefUpdate {
  GitAction action = GitAction::update;
  std::string ref;  // ignored for a fetch
};

// Turns `request`, whose target is a repository's path, into the smart HTTP request for `updates`.
// If the first action is fetch, the request is a fetch. `updates` must not be empty.
void convert_to_git_request(Request& request, std::span<const SampleRefUpdate> updates);

// Returns the verdict that the gateway would reach. An unknown API or an unreadable body is a
// denial. For the method CONNECT, the target is HOST:PORT and is looked up in `tunnels`.
Verdict evaluate_call(const Policy& policy, const SampleCall& call);

// One line that is safe for a terminal: POST /v1/refunds {"amount":5}
std::string format_description(const SampleCall& call);
void write_json(JsonWriter& json, const SampleCall& call);

}  // namespace holdpoint::policy
