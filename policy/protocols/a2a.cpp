#include "policy/protocols/a2a.hpp"

#include <algorithm>
#include <utility>

#include "policy/base/unicode.hpp"
#include "policy/body/body_view.hpp"
#include "policy/model/glob.hpp"
#include "policy/protocols/readers.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::pair<std::string_view, std::string_view> a2a_renames[] = {
    {"message/send", "SendMessage"},
    {"message/stream", "SendStreamingMessage"},
    {"tasks/get", "GetTask"},
    {"tasks/list", "ListTasks"},
    {"tasks/cancel", "CancelTask"},
    {"tasks/resubscribe", "SubscribeToTask"},
    {"tasks/pushNotificationConfig/set", "CreateTaskPushNotificationConfig"},
    {"tasks/pushNotificationConfig/get", "GetTaskPushNotificationConfig"},
    {"tasks/pushNotificationConfig/delete", "DeleteTaskPushNotificationConfig"},
    {"tasks/pushNotificationConfig/list", "ListTaskPushNotificationConfigs"},
    {"agent/getAuthenticatedExtendedCard", "GetExtendedAgentCard"},
};

constexpr std::pair<std::string_view, std::string_view> a2a_streaming_variants[] = {
    {"SendMessage", "SendStreamingMessage"}, {"GetTask", "SubscribeToTask"}};

void read_a2a_decision(Value request, ProtocolAttributes& attributes) {
  const Value message = get_unique_member(request["params"], "message", attributes);
  if (!message.is_object()) return set_error(attributes, "\"params.message\" must be an object");
  const Value parts = get_unique_member(message, "parts", attributes);
  if (parts && !parts.is_array())
    return set_error(attributes, "\"params.message.parts\" must be a list");
  for (const Value part : parts.get_items()) {
    const Value data = get_unique_member(part, "data", attributes);
    get_unique_member(data, "decision", attributes);
    get_unique_member(data, "approval_id", attributes);
  }
  for (const Value data : find_decision_data(message)) {
    const bool rejects =
        data["decision"].get_text() == "reject" && attributes.a2a_decision != A2aDecision::approve;
    attributes.a2a_decision = rejects ? A2aDecision::reject : A2aDecision::approve;
  }
}

}  // namespace

std::vector<Value> find_decision_data(Value message) {
  std::vector<Value> found;
  for (const Value part : message["parts"].get_items()) {
    const Value data = part["data"];
    if (data["approval_id"] || data["decision"]) found.push_back(data);
  }
  return found;
}

std::string_view get_a2a_current_name(std::string_view legacy_name) {
  for (const auto& [legacy, current] : a2a_renames) {
    if (equals_caseless(legacy, legacy_name)) return current;
  }
  return {};
}

std::vector<std::string> find_implied_a2a_methods(std::string_view pattern) {
  std::vector<std::string> methods;
  for (const auto& [legacy, current] : a2a_renames) {
    if (matches_glob_caseless(pattern, legacy)) methods.emplace_back(current);
  }
  for (const auto& [unary, streaming] : a2a_streaming_variants) {
    if (matches_glob_caseless(pattern, unary) || std::ranges::contains(methods, unary)) {
      methods.emplace_back(streaming);
    }
  }
  return methods;
}

bool is_a2a_legacy_name(std::string_view name) {
  return std::ranges::any_of(a2a_renames, [&](const auto& rename) {
    const auto& [legacy, current] = rename;
    return legacy == name;
  });
}

bool is_a2a_send(std::string_view method) {
  return equals_caseless(method, "SendMessage") || equals_caseless(method, "SendStreamingMessage");
}

void read_a2a(const CallContent& call, ProtocolAttributes& attributes) {
  for (const auto& [legacy, current] : a2a_renames) {
    if (!equals_caseless(attributes.lenient_rpc_method, legacy)) continue;
    attributes.a2a_legacy = true;
    attributes.lenient_rpc_method = current;
    if (attributes.rpc_method == legacy) attributes.rpc_method = current;
  }
  if (is_a2a_send(attributes.lenient_rpc_method))
    read_a2a_decision(call.body.get_json_root(), attributes);
}

}  // namespace holdpoint::policy
