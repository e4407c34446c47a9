#include "gateway/pipeline/forward_proxy.hpp"

#include <fmt/format.h>

#include "gateway/approvals/freeze_table.hpp"
#include "gateway/forward_proxy/relay.hpp"
#include "gateway/http/egress_proxy.hpp"
#include "gateway/pipeline/forward_request.hpp"
#include "gateway/pipeline/hold_request.hpp"
#include "gateway/pipeline/outbound.hpp"
#include "gateway/pipeline/s3_buckets.hpp"
#include "gateway/upstream/response_reader.hpp"
#include "policy/base/printable.hpp"
#include "policy/base/web_url.hpp"

namespace holdpoint::pipeline {
namespace {

constexpr std::size_t max_host_size = 253;  // RFC 1035
constexpr std::chrono::seconds tunnel_connect_timeout(10);

bool is_connect_request(const RequestContext& call) {
  return call.stream.get_tunnel() == nullptr && call.stream.get_method() == "CONNECT";
}

bool is_valid_host(std::string_view host) {
  return host.size() <= max_host_size && std::ranges::all_of(host, [](char character) {
           return ascii::is_alnum(character) || std::string_view("-_.:").contains(character);
         });
}

template <class HeaderRange>
void read_proxy_headers(RequestContext& call, const HeaderRange& headers) {
  const auto requester = call.stream.get_header("Holdpoint-Requester").value_or("");
  call.proxy->credential_headers = {
      HeaderView{"Authorization", find_header(headers, "Proxy-Authorization").value_or("")},
      HeaderView{"Holdpoint-Requester",
                 find_header(headers, "Holdpoint-Requester").value_or(requester)}};
  call.proxy->run = find_header(headers, "Holdpoint-Run").value_or("");
}

// The tunnel's target alone selects the API, so a request for another host must not be served.
OptionalError check_tunnel_names(const http::ServerStream& stream) {
  const http::InterceptedTunnel& tunnel = *stream.get_tunnel();
  std::string_view authority = tunnel.host_port;
  if (tunnel.port == (tunnel.is_tls ? 443 : 80))
    authority = authority.substr(0, authority.rfind(':'));
  const bool has_other_host = std::ranges::any_of(stream.get_headers(), [&](HeaderView header) {
    return ascii::iequals(header.name, "Host") && !ascii::iequals(header.value, authority) &&
           !ascii::iequals(header.value, tunnel.host_port);
  });
  if (!has_other_host &&
      (tunnel.server_name.empty() || ascii::iequals(tunnel.server_name, tunnel.host))) {
    return std::nullopt;
  }
  return HttpError{421, "misdirected_request",
                   fmt::format("{} must be the CONNECT target, {}.",
                               has_other_host ? "Host" : "The TLS server name", authority)};
}

// Returns the part of `target` after the base path `prefix`, which must end at a segment boundary.
// The client's placeholder for `{token}` may be any text without a slash.
std::optional<std::string_view> strip_base_path(std::string_view target, std::string_view prefix) {
  if (const auto offset = prefix.find(policy::path_token_placeholder);
      offset != std::string_view::npos) {
    if (!target.starts_with(prefix.substr(0, offset))) return std::nullopt;
    target.remove_prefix(std::min(target.find_first_of("/?", offset), target.size()));
    prefix.remove_prefix(std::min(prefix.find('/', offset), prefix.size()));
  }
  if (!target.starts_with(prefix)) return std::nullopt;
  target.remove_prefix(prefix.size());
  if (!target.empty() && target.front() != '/' && target.front() != '?') return std::nullopt;
  return target;
}

// Whether some API has the request's host and port.
bool is_api_host(const RequestContext& call) {
  if (find_bucket_route(call)) return true;
  const auto [first, last] = call.snapshot.api_names_by_host.equal_range(call.proxy->host);
  return std::any_of(first, last, [&](const auto& entry) {
    return call.snapshot.find_upstream(entry.second)->origin.port == call.proxy->port;
  });
}

HttpError make_ca_error(const Error& cause) {
  return {503, "ledger_unavailable",
          fmt::format("The proxy's CA cannot be loaded: {}.", cause.message)};
}

// A host that the policy does not name is intercepted too, since clients do not display the body
// of a refused CONNECT. Its requests are denied inside the tunnel.
Task<OptionalError> intercept_tunnel(RequestContext& call,
                                     forward_proxy::CertificateAuthority& authority) {
  if (const auto valid = parse_control_headers(call.stream.get_headers()); !valid) {
    co_return HttpError::make_malformed(valid.error().message);
  }
  auto tunnel = std::make_unique<http::InterceptedTunnel>(
      std::string(call.proxy->host), call.proxy->port,
      http::format_host_port(call.proxy->host, call.proxy->port));
  auto context = co_await authority.get_server_context(tunnel->host);
  if (!context) co_return make_ca_error(context.error());
  tunnel->tls_context = std::move(*context);
  for (const char* name : {"Proxy-Authorization", "Holdpoint-Requester", "Holdpoint-Run"}) {
    if (const auto value = call.stream.get_header(name); value && !value->empty()) {
      tunnel->connect_headers.push_back({name, std::string(*value)});
    }
  }
  call.is_recorded = false;  // each request in the tunnel is recorded instead
  call.stream.begin_response(200, "Connection Established");
  if (!is_api_host(call)) call.stream.add_header("Holdpoint-Denied-Host", tunnel->host_port);
  co_await call.stream.intercept_tunnel(std::move(tunnel));
  co_return std::nullopt;
}

Task<bool> is_tunnel_authorized(const RequestContext& call) {
  const bool is_listed =
      call.get_snapshot()->policy->find_tunnel(call.proxy->host, call.proxy->port) != nullptr;
  co_return is_listed && !co_await reauthenticate_caller(call);
}

Task<OptionalError> relay_tunnel(RequestContext& call, const http::Origin& origin) {
  if (!call.stream.try_reserve_upstream_connection()) {
    co_return http::make_share_error(http::Resource::upstream_connections);
  }
  const auto server = http::open_client_stream(origin, {tunnel_connect_timeout});
  if (const auto connected = co_await server->connect(Duration::zero()); !connected) {
    const http::SendError& error = connected.error();
    if (error.is_address_forbidden) co_return make_forbidden_address_error(call, error);
    call.upstream_failed = true;
    co_return HttpError{502, "upstream_failed", fmt::format("No tunnel: {}.", error.message)};
  }
  const approval::Principal& caller = call.caller->principal;
  if (auto frozen = call.approval_service.get_freeze_table().check_caller(caller)) co_return frozen;
  call.stream.begin_response(200, "Connection Established");
  ByteStream* const client = co_await call.stream.accept_tunnel();
  if (client == nullptr) co_return std::nullopt;
  forward_proxy::Relay relay{call.stream, *client, server->take_tunnel(),
                             [&] { return is_tunnel_authorized(call); }};
  const approvals::FreezeWatch freeze_watch(caller, [&] { relay.close_streams(); });
  co_await forward_proxy::relay_bytes(relay);
  call.body_bytes = relay.sent_bytes;
  call.relayed_response_bytes = relay.received_bytes;
  co_return std::nullopt;
}

struct NullAuthenticator final : upstream::Authenticator {
  Task<std::expected<upstream::SharedCredential, upstream::CredentialError>> get_credential(
      std::string /*user_token*/, Time /*now*/) const override {
    co_return nullptr;
  }
};

// Clients send an http:// URL in absolute form and not by CONNECT. It is forwarded as a call to an
// API with no rules and no credential.
Task<OptionalError> forward_to_tunnel_host(RequestContext& call, http::Origin origin) {
  if (contains_credential(call, call.target, true)) co_return make_credential_leak_error("URL");
  static const policy::Api unrestricted_api{};
  const upstream::Upstream destination{.api = &unrestricted_api,
                                       .origin = std::move(origin),
                                       .authenticator = std::make_shared<NullAuthenticator>()};
  if (!call.stream.has_body()) call.body.emplace();
  call.upstream = &destination;
  auto error = co_await forward_request(call);
  call.upstream = nullptr;
  co_return error;
}

Task<bool> is_websocket_authorized(const RequestContext& call) {
  const auto snapshot = call.get_snapshot();
  const upstream::Upstream* const current = snapshot->find_upstream(call.get_api().name);
  if (current == nullptr || !current->api->websocket) co_return false;
  if (current->policy_hash != call.upstream->policy_hash) {
    const auto& caller = call.caller->principal;
    const auto verdict = policy::evaluate_call(
        *current->api, {"GET", call.get_path(), call.get_query(), call.stream.get_headers(),
                        caller.actor, caller.person});
    if (verdict.kind != policy::Verdict::Kind::allow) co_return false;
  }
  co_return !co_await reauthenticate_caller(call);
}

}  // namespace

bool is_proxy_request(const http::ServerStream& stream) {
  const std::string_view target = stream.get_target();
  return stream.get_tunnel() != nullptr ||
         (!target.starts_with('/') && (stream.get_method() == "CONNECT" || target.contains("://")));
}

OptionalError parse_proxy_request(RequestContext& call) {
  const http::ServerStream& stream = call.stream;
  const std::string_view target = stream.get_target();
  if (const http::InterceptedTunnel* const tunnel = stream.get_tunnel()) {
    call.proxy.emplace(tunnel->is_tls, tunnel->host, tunnel->port);
    read_proxy_headers(call, tunnel->connect_headers);
    call.target = target;
    if (target.starts_with('/')) return check_tunnel_names(stream);
    return HttpError::make_malformed(
        "A request in a tunnel must have a target that starts with /.");
  }

  const bool is_connect = is_connect_request(call);
  auto url = parse_web_url(is_connect ? fmt::format("https://{}", target) : std::string(target));
  if (is_connect && (!url || !url->target.empty() || stream.has_body())) {
    return HttpError::make_malformed("CONNECT takes a target of the form host:port, and no body.");
  }
  if (!url) return HttpError::make_malformed(fmt::format("The URL {}.", url.error().message));
  if (!is_valid_host(url->host)) return HttpError::make_malformed("The host name is not valid.");
  ProxyRequest& proxy = call.proxy.emplace(url->tls, "", url->port);
  proxy.host = proxy.host_storage = std::move(url->host);
  read_proxy_headers(call, stream.get_headers());
  call.target = target.substr(target.size() - url->target.size());
  const bool has_looped = std::ranges::any_of(stream.get_headers(), [](HeaderView header) {
    return ascii::iequals(header.name, "Via") &&
           header.value.contains(http::EgressProxy::get_via_value());
  });
  if (!has_looped) return std::nullopt;
  return HttpError{508, "proxy_loop", "Not sent: the gateway's egress proxy leads back to itself."};
}

Task<OptionalError> authenticate_proxy_caller(RequestContext& call) {
  auto& [authorization, requester] = call.proxy->credential_headers;
  if (authorization.value.empty()) {
    call.is_recorded = !is_connect_request(call);  // git always waits for this challenge
    co_return HttpError{407, "unauthenticated",
                        "Send your Holdpoint key or token in Proxy-Authorization, for example with "
                        "the proxy URL http://agent:KEY@HOST:PORT."};
  }
  const identity::Identity& identity = *call.snapshot.identity;
  constexpr auto scope = identity::AuthScope::calls;
  auto caller =
      co_await identity.authenticate_caller(call.get_credential_headers(), scope, call.now);
  if (!caller && is_connect_request(call) && requester.value.empty()) {
    // A key with `acts_for: "*"` may name its requester in each request inside the tunnel.
    requester.value = "-";
    auto retried =
        co_await identity.authenticate_caller(call.get_credential_headers(), scope, call.now);
    if (retried) caller = std::move(retried);
  }
  if (caller) {
    call.caller = std::move(*caller);
    co_return std::nullopt;
  }
  if (caller.error().status == 401 && call.stream.get_tunnel() == nullptr)
    caller.error().status = 407;
  co_return std::move(caller.error());
}

void select_proxy_upstream(RequestContext& call) {
  if (is_connect_request(call)) return;
  const ProxyRequest& proxy = *call.proxy;
  // Among APIs with the same base URL, the first that the caller may use is selected.
  const auto get_rank = [&](const upstream::Upstream& candidate) {
    return std::pair(candidate.base_url.prefix.size(),
                     call.caller->can_use_api(candidate.api->name));
  };
  const auto [first, last] = call.snapshot.api_names_by_host.equal_range(proxy.host);
  for (const auto& [host, name] : std::ranges::subrange(first, last)) {
    const upstream::Upstream& candidate = *call.snapshot.find_upstream(name);
    const policy::BaseUrl& base = candidate.base_url;
    if (base.tls != proxy.is_tls || base.port != proxy.port ||
        !strip_base_path(call.target, base.prefix)) {
      continue;
    }
    if (call.upstream == nullptr || get_rank(candidate) > get_rank(*call.upstream)) {
      call.upstream = &candidate;
    }
  }
  if (call.upstream != nullptr) {
    call.target = strip_base_path(call.target, call.upstream->base_url.prefix).value_or("");
  } else if (const auto route = find_bucket_route(call);
             route && route->upstream->base_url.tls == proxy.is_tls) {
    call.upstream = route->upstream;
    prepend_bucket(call, route->bucket);
  }
}

Task<OptionalError> serve_proxy_request(RequestContext& call,
                                        forward_proxy::CertificateAuthority& authority) {
  const ProxyRequest& proxy = *call.proxy;
  const bool is_connect = is_connect_request(call);
  const std::string host_port = http::format_host_port(proxy.host, proxy.port);
  const policy::Tunnel* const tunnel = call.snapshot.policy->find_tunnel(proxy.host, proxy.port);
  if (is_connect && tunnel == nullptr) co_return co_await intercept_tunnel(call, authority);

  call.is_evaluated = true;
  call.control_headers.run = proxy.run;
  if (tunnel != nullptr && (is_connect || !proxy.is_tls)) {
    call.verdict.kind = policy::Verdict::Kind::allow;
    const http::Origin origin{
        .host = std::string(proxy.host),
        .port = proxy.port,
        .authority = proxy.port == 80 ? host_port.substr(0, host_port.rfind(':')) : host_port,
        .is_tunnel = is_connect,
        .requires_public_address = tunnel->is_wildcard};
    if (is_connect) co_return co_await relay_tunnel(call, origin);
    co_return co_await forward_to_tunnel_host(call, origin);
  }
  const std::string_view scheme = proxy.is_tls ? "https" : "http";
  if (is_api_host(call)) {
    co_return make_denial(
        fmt::format("The URL is not under the base URL of any of the policy's APIs at {}://{}.",
                    scheme, host_port));
  }
  call.is_host_denied = true;
  co_return make_denial(fmt::format(
      "The policy has no API at {}://{}, and {}.", scheme, host_port,
      tunnel == nullptr ? "`tunnels` does not list that host" : "its tunnel needs a new CONNECT"));
}

Task<> send_ca_certificate(http::ServerStream& stream,
                           forward_proxy::CertificateAuthority& authority) {
  const auto pem = co_await authority.get_certificate_pem();
  Response response{.headers = {{"Content-Type", "application/x-pem-file"}},
                    .body = pem.value_or("")};
  if (!pem) response = protocols::render_error(make_ca_error(pem.error()));
  co_await stream.send_response(response);
}

bool is_upgrade_request(const http::ServerStream& stream) {
  const std::string_view protocol = stream.get_head().upgrade_protocol;
  return !protocol.empty() && !ascii::istarts_with(protocol, "h2") &&
         !ascii::istarts_with(protocol, "TLS/");
}

// 426 and not 403, because clients fall back to plain HTTP on it without retrying.
OptionalError check_upgrade(const RequestContext& call) {
  std::string cause;
  if (!ascii::iequals(call.stream.get_head().upgrade_protocol, "websocket")) {
    cause = "the only supported upgrade is to WebSocket";
  } else if (!call.get_api().websocket) {
    cause =
        fmt::format("the API {} does not set `websocket: true`", quote_text(call.get_api().name));
  } else if (call.stream.get_method() != "GET" || call.stream.has_body()) {
    cause = "a WebSocket handshake must be a GET without a body";
  } else if (call.is_evaluated && call.verdict.kind != policy::Verdict::Kind::allow) {
    cause = "the policy denies or gates a GET of this path";
  } else {
    return std::nullopt;
  }
  return HttpError{426, "upgrade_refused", fmt::format("Not sent: {}. Use plain HTTP.", cause)};
}

Task<> serve_websocket(RequestContext& call, upstream::UpstreamCall& upstream_call) {
  upstream::ResponseReader response(upstream_call, std::nullopt);
  call.stream.begin_response(101);
  response.for_each_header(
      [&] { return get_api_url(call); },
      [&](std::string_view name, std::string_view value) { call.stream.add_header(name, value); });
  ByteStream* const client = co_await call.stream.accept_tunnel();
  if (client == nullptr) co_return;
  forward_proxy::Relay relay{call.stream, *client, upstream_call.get_stream().take_tunnel(),
                             [&] { return is_websocket_authorized(call); }};
  const secret_masking::SecretMasker caller_masker({&call.caller->credential, 1});
  co_await forward_proxy::relay_websocket(relay, &caller_masker, upstream_call.get_masker());
  call.body_bytes = relay.sent_bytes;
  call.relayed_response_bytes = relay.received_bytes;
}

}  // namespace holdpoint::pipeline
