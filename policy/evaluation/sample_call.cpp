#include "policy/evaluation/sample_call.hpp"

#include <fmt/core.h>

#include "policy/base/printable.hpp"
#include "policy/base/web_url.hpp"
#include "policy/body/body_view.hpp"
#include "policy/match/call_body.hpp"

namespace holdpoint::policy {

namespace {

Verdict evaluate_tunnel(const Policy& policy, const std::string& authority) {
  const auto url = parse_web_url("https://" + authority);
  const Tunnel* tunnel = url ? policy.find_tunnel(url->host, url->port) : nullptr;
  if (tunnel == nullptr) return {.reason = "no entry in tunnels matches " + quote_text(authority)};
  return {.kind = Verdict::Kind::allow,
          .reason = fmt::format("tunnels has {} (line {})", tunnel->text, tunnel->at.line)};
}

Verdict evaluate_upgrade(const Api& api, const Call& call) {
  if (!api.websocket) {
    return {.cause = Verdict::Cause::protocol,
            .reason = fmt::format("{} does not set websocket: true", api.name)};
  }
  Verdict verdict = evaluate_call(api, call);
  if (verdict.kind != Verdict::Kind::gate) return verdict;
  return {.cause = Verdict::Cause::protocol, .reason = "a gated GET cannot open a WebSocket"};
}

}  // namespace

void convert_to_git_request(Request& request, std::span<const SampleRefUpdate> updates) {
  const bool is_fetch = updates.front().action == GitAction::fetch;
  const std::string_view service = is_fetch ? "git-upload-pack" : "git-receive-pack";
  request.method = "POST";
  request.target = fmt::format("{}/{}", strip_trailing_slash(request.target), service);
  set_header(request.headers, "Content-Type", fmt::format("application/x-{}-request", service));
  request.body = is_fetch ? format_pkt_line("command=fetch\n") : "";
  for (const auto& [action, ref] : updates.first(is_fetch ? 0 : updates.size())) {
    request.body += format_pkt_line(
        fmt::format("{} {} {}", std::string(40, action == GitAction::create ? '0' : '1'),
                    std::string(40, action == GitAction::delete_ ? '0' : '2'), ref));
  }
  request.body += git_flush_packet;
}

void assume_content_type(Request& request) {
  const auto given = find_header(request.headers, "Content-Type");
  if (given && given->empty()) remove_header(request.headers, "Content-Type");
  if (given || request.body.empty()) return;
  const bool json = ascii::trim(request.body).find_first_of("{[") == 0;
  set_header(request.headers, "Content-Type",
             json ? "application/json" : "application/x-www-form-urlencoded");
}

Verdict evaluate_call(const Policy& policy, const SampleCall& call) {
  if (call.request.method == "CONNECT") return evaluate_tunnel(policy, call.request.target);
  const Api* api = policy.find_api(call.api);
  if (api == nullptr) {
    std::vector<std::string_view> names;
    names.reserve(policy.apis.size());
    for (const auto& known : policy.apis) names.push_back(known.first);
    return {.reason = "the policy has no API named " + quote_text(call.api) +
                      format_suggestion(call.api, names)};
  }
  const auto [path, query] = ascii::split_once(call.request.target, '?');
  if (query.find_first_of("# ") != query.npos) {
    return {.cause = Verdict::Cause::path,
            .reason = "the query has a space or a #, which must be percent-encoded"};
  }
  const auto headers = view_headers(call.request.headers);
  Call head{call.request.method, path, query, headers, call.agent, call.requester};
  if (head.method == "GET" &&
      ascii::iequals(find_header(headers, "Upgrade").value_or(""), "websocket")) {
    return evaluate_upgrade(*api, head);
  }
  if (call.request.body.empty()) return evaluate_call(*api, head);

  const auto type = BodyType::parse_headers(headers);
  if (type && type->format == BodyType::Format::other && !must_buffer(*api, head)) {
    return evaluate_call(*api, head);
  }
  const auto body = decode_call_body(*api, headers, call.request.body);
  if (!body) return {.cause = Verdict::Cause::protocol, .reason = body.error().message};
  head.body = &*body;
  return evaluate_call(*api, head);
}

std::string format_description(const SampleCall& call) {
  std::string text = call.request.method + ' ' + call.request.target;
  if (const auto push = parse_git_push(call.request.body)) {
    for (const GitRefUpdate& update : push->updates) {
      text += fmt::format(" ({} {})", to_string(update.action), update.ref);
    }
  } else if (!call.request.body.empty()) {
    text += ' ' + call.request.body;
  }
  for (const auto& [name, value] : call.request.headers) {
    if (!ascii::iequals(name, "Content-Type")) text += fmt::format(", {}: {}", name, value);
  }
  if (!call.agent.empty()) text += ", from " + call.agent;
  if (!call.requester.empty()) text += ", for " + call.requester;
  return escape_unprintable(text);
}

void write_json(JsonWriter& json, const SampleCall& call) {
  json.begin_object().write_field("api", call.api).write_field("method", call.request.method);
  json.write_field("target", call.request.target).write_key("headers").begin_object();
  for (const auto& [name, value] : call.request.headers) json.write_field(name, value);
  json.end_object().write_field_or_null("body", call.request.body);
  json.write_field_or_null("agent", call.agent)
      .write_field_or_null("requester", call.requester)
      .end_object();
}

}  // namespace holdpoint::policy
