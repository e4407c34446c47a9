#include "gateway/protocols/replay.hpp"

#include "gateway/protocols/error_response.hpp"
#include "gateway/protocols/git_response.hpp"
#include "gateway/protocols/message_filter.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::protocols {

void adapt_replayed_response(Response& response, const policy::ProtocolAttributes& attributes) {
  // git repeats a push only if the ref has its old id again, so a stored success would be false.
  if (attributes.git && attributes.git->is_push &&
      find_header(response.headers, "Holdpoint-Replayed") &&
      is_successful_push_report(response.body)) {
    response =
        render_error({403, "duplicate_call",
                      "An identical push was approved and sent, and the ref was reset since. "
                      "This one was not sent. Push again to request a new approval."},
                     attributes);
  }
  if (attributes.rpc_id.empty()) return;
  const auto replace_id = [&](policy::Value message) -> std::optional<std::string> {
    // A server's own request has an id too, which is not the call's.
    if (!message["id"] || message["method"] ||
        policy::to_json(message["id"]) == attributes.rpc_id) {
      return std::nullopt;
    }
    return replace_member(message, "id", attributes.rpc_id);
  };
  if (auto body = edit_messages(response, replace_id)) response.body = std::move(*body);
  // The caller may be in a later session, which it would abandon for the stored session id.
  if (attributes.protocol == policy::Protocol::mcp && attributes.rpc_method != "initialize") {
    remove_header(response.headers, "mcp-session-id");
  }
}

}  // namespace holdpoint::protocols
