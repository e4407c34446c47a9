#include "gateway/protocols/agent_card.hpp"

#include "gateway/protocols/message_filter.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::protocols {
namespace {

using policy::Value;

// A peer's card often has a different host than the base URL.
std::optional<std::string> rewrite_interface_url(std::string_view url, const UrlMapping& mapping) {
  if (auto rewritten = rewrite_url(url, mapping)) return rewritten;
  const std::size_t host = url.find("://");
  const std::size_t path = url.find('/', host == std::string_view::npos ? 0 : host + 3);
  return rewrite_url(path == std::string_view::npos ? "/" : url.substr(path), mapping);
}

// Keeps only JSON-RPC interfaces, since a client of another would bypass the gateway.
std::string rewrite_card_interfaces(Value interfaces, const UrlMapping& mapping) {
  std::string text;
  JsonWriter out(text);
  out.begin_array();
  for (const Value interface : interfaces.get_items()) {
    const Value binding =
        interface["protocolBinding"] ? interface["protocolBinding"] : interface["transport"];
    const auto url = rewrite_interface_url(interface["url"].get_text(), mapping);
    if (!url || !ascii::iequals(binding.get_text(), "JSONRPC")) continue;
    out.write_raw(replace_string_member(interface, "url", *url));
  }
  out.end_array();
  return text;
}

// In 0.3 the card itself names one interface, which may not be the JSON-RPC one.
std::string rewrite_card_url(Value card, const UrlMapping& mapping) {
  std::string_view url = card["url"].get_text();
  for (const Value interface : card["additionalInterfaces"].get_items()) {
    const bool preferred = card["preferredTransport"].get_text() == "JSONRPC";
    if (!preferred && interface["transport"].get_text() == "JSONRPC")
      url = interface["url"].get_text();
  }
  return rewrite_interface_url(url, mapping).value_or(std::string(mapping.gateway_url));
}

std::string rewrite_card_object(Value card, const UrlMapping& mapping) {
  std::string text;
  JsonWriter out(text);
  out.begin_object();
  for (const auto [key, value] : card.get_members()) {
    if (key == "supportedInterfaces" || key == "additionalInterfaces") {
      out.write_key(key).write_raw(rewrite_card_interfaces(value, mapping));
    } else if (key == "url") {
      out.write_field(key, rewrite_card_url(card, mapping));
    } else if (key == "preferredTransport") {
      out.write_field(key, "JSONRPC");
    } else if (key != "signatures") {  // invalid after the rewrite
      policy::write_json(out.write_key(key), value);
    }
  }
  out.end_object();
  return text;
}

}  // namespace

std::optional<std::string> rewrite_agent_card(Value message, const UrlMapping& mapping) {
  if (message["result"].is_object()) {
    return replace_member(message, "result", rewrite_card_object(message["result"], mapping));
  }
  if (!message["url"] && !message["supportedInterfaces"]) return std::nullopt;
  return rewrite_card_object(message, mapping);
}

}  // namespace holdpoint::protocols
