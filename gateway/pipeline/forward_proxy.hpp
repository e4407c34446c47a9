#pragma once

#include "gateway/forward_proxy/certificate_authority.hpp"
#include "gateway/pipeline/request_context.hpp"
#include "gateway/upstream/upstream_call.hpp"

// The pipeline's steps for CONNECT, for requests in absolute form or in an intercepted tunnel, and
// for protocol upgrades.
namespace holdpoint::pipeline {

bool is_proxy_request(const http::ServerStream& stream);

// Sets `call.proxy` and `call.target`.
OptionalError parse_proxy_request(RequestContext& call);

// Authenticates the caller by Proxy-Authorization alone.
Task<OptionalError> authenticate_proxy_caller(RequestContext& call);

// Sets `call.upstream` to the API with the request's origin and the longest matching base path, and
// removes that path from `call.target`. Leaves it null for CONNECT, or if no API matches.
void select_proxy_upstream(RequestContext& call);

// Serves a request with no API: intercepts or relays a CONNECT, forwards plain HTTP to a host in
// `tunnels`, or denies the request.
Task<OptionalError> serve_proxy_request(RequestContext& call,
                                        forward_proxy::CertificateAuthority& authority);

Task<> send_ca_certificate(http::ServerStream& stream,
                           forward_proxy::CertificateAuthority& authority);

// Whether the request needs a protocol upgrade. An offer of h2c or TLS is optional, and is ignored.
bool is_upgrade_request(const http::ServerStream& stream);

// Returns 426 unless this upgrade is a WebSocket handshake that the API enables and, if the call
// has been evaluated, allows without a gate.
OptionalError check_upgrade(const RequestContext& call);

// Forwards the upstream's 101 response, and relays messages until the WebSocket ends.
Task<> serve_websocket(RequestContext& call, upstream::UpstreamCall& upstream_call);

}  // namespace holdpoint::pipeline
