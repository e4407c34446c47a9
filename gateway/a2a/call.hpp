#pragma once

#include <expected>
#include <string>
#include <string_view>
#include <vector>

#include "gateway/approvals/approval_service.hpp"
#include "gateway/net/event_loop.hpp"
#include "gateway/net/task.hpp"
#include "policy/body/document.hpp"
#include "policy/protocols/attributes.hpp"

namespace holdpoint::a2a {

// A valid A2A request. Everything that it refers to must outlive it.
struct Call {
  approvals::ApprovalService& service;
  const approval::Principal& caller;
  std::string_view api;
  const policy::ProtocolAttributes& facts;
  policy::Value request;  // the JSON-RPC object
  Duration hold{};

  bool sends_message() const {
    return facts.rpc_method == "SendMessage" || facts.rpc_method == "SendStreamingMessage";
  }
  bool is_streaming() const {
    return facts.rpc_method == "SendStreamingMessage" || facts.rpc_method == "SubscribeToTask";
  }
  policy::Value get_message() const { return request["params"]["message"]; }
};

template <class T>
using ServiceResult = std::expected<T, HttpError>;

// Runs a coroutine of the approval service on the ledger's thread.
template <class Method, class... Arguments>
auto call_service(const Call& call, Method method, Arguments... arguments) {
  return run_on(call.service.get_executor(), (call.service.*method)(std::move(arguments)...));
}

// Parses an approval object, with a depth limit that allows a maximally nested body inside it.
// Returns an empty document if `json` is invalid.
policy::Document parse_wrapped_json(std::string_view json);

}  // namespace holdpoint::a2a
