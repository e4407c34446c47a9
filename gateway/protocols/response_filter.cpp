#include "gateway/protocols/response_filter.hpp"

#include "gateway/protocols/agent_card.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::protocols {
namespace {

using policy::Value;

std::optional<std::string> remove_uncallable_tools(Value message,
                                                   const ToolIsCallable& is_callable) {
  const Value result = message["result"];
  std::string tools;
  JsonWriter out(tools);
  bool dropped = false;
  out.begin_array();
  for (const Value tool : result["tools"].get_items()) {
    if (is_callable(tool["name"].get_text())) {
      policy::write_json(out, tool);
    } else {
      dropped = true;
    }
  }
  out.end_array();
  if (!dropped) return std::nullopt;
  return replace_member(message, "result", replace_member(result, "tools", tools));
}

// In the HTTP+SSE transport, the client POSTs its messages to this URL with its credential. So even
// a URL outside the base URL must lead to the gateway.
std::string rewrite_endpoint(std::string_view url, const UrlMapping& mapping) {
  if (auto rewritten = rewrite_url(url, mapping)) return std::move(*rewritten);
  const std::size_t slashes = url.substr(0, url.find('?')).find("//");
  if (slashes == std::string_view::npos && !url.starts_with('/')) return std::string(url);
  const std::size_t path_start =
      slashes == std::string_view::npos ? 0 : url.find_first_of("/?", slashes + 2);
  return std::string(mapping.gateway_url) += url.substr(std::min(path_start, url.size()));
}

}  // namespace

bool needs_response_filter(const policy::ProtocolAttributes& attributes, std::string_view method,
                           std::string_view target) {
  // A GET can resume the response stream of a `tools/list`.
  if (attributes.protocol == policy::Protocol::mcp)
    return attributes.rpc_method == "tools/list" || method == "GET";
  if (attributes.protocol != policy::Protocol::a2a) return false;
  const std::string_view path = ascii::split_once(target, '?').first;
  return attributes.rpc_method == "GetExtendedAgentCard" || path.ends_with("/agent-card.json") ||
         path.ends_with("/.well-known/agent.json");
}

std::unique_ptr<ResponseFilter> make_response_filter(const policy::ProtocolAttributes& attributes,
                                                     std::string_view content_type,
                                                     const UrlMapping& mapping,
                                                     ToolIsCallable is_callable) {
  if (attributes.protocol == policy::Protocol::mcp) {
    return filter_messages(
        content_type,
        [is_callable = std::move(is_callable)](Value message) {
          return remove_uncallable_tools(message, is_callable);
        },
        [base = std::string(mapping.base_url),
         gateway = std::string(mapping.gateway_url)](std::string_view url) {
          return base == gateway ? std::string(url) : rewrite_endpoint(url, {base, gateway});
        });
  }
  return filter_messages(content_type, [base = std::string(mapping.base_url),
                                        gateway = std::string(mapping.gateway_url)](Value message) {
    return rewrite_agent_card(message, {base, gateway});
  });
}

}  // namespace holdpoint::protocols
