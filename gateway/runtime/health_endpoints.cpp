#include "gateway/runtime/health_endpoints.hpp"

#include "gateway/api/response.hpp"
#include "gateway/approvals/freeze_table.hpp"
#include "gateway/runtime/metrics.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::runtime {
namespace {

// Ungated calls need no ledger, so the status stays 200 while it is unavailable. The exception
// is a replica that has not loaded the freezes: it refuses every call, and must get no traffic.
Response build_readiness_response(const HealthEndpoints& health_endpoints,
                                  const Deployment& deployment) {
  const bool ledger_up = health_endpoints.ledger.get_health().available;
  const bool draining = health_endpoints.draining;
  const bool is_starting = health_endpoints.approval_service.get_freeze_table().is_incomplete();
  std::string_view status = ledger_up ? "ready" : "degraded";
  if (is_starting) status = "starting";
  if (draining) status = "draining";
  std::string body;
  JsonWriter(body)
      .begin_object()
      .write_field("status", status)
      .write_field("ledger", ledger_up ? "available" : "unavailable")
      .write_field("policy", deployment.policy->hash)
      .write_field("policy_status",
                   health_endpoints.approval_service.is_policy_outdated() ? "behind" : "current")
      .end_object();
  Response response = api::build_json_response(std::move(body));
  if (draining || is_starting) response.status = 503;
  return response;
}

bool can_read_metrics(const http::ServerStream& stream, const Deployment& deployment) {
  const auto [scheme, token] =
      ascii::split_once(stream.get_header("Authorization").value_or(""), ' ');
  return deployment.metrics_token.empty() ||
         (ascii::iequals(scheme, "Bearer") &&
          constant_time_equals(compute_sha256(ascii::trim(token)),
                               compute_sha256(deployment.metrics_token)));
}

}  // namespace

Task<> HealthEndpoints::serve_request(http::ServerStream& stream,
                                      std::shared_ptr<const Deployment> deployment) const {
  Response response;
  if (stream.get_method() != "GET" && stream.get_method() != "HEAD") {
    response = api::build_problem_response({405, "method_not_allowed", "Use GET."});
    set_header(response.headers, "Allow", "GET, HEAD");
  } else if (stream.get_path() == "/health") {
    response = api::build_json_response(R"({"status":"ok"})");
  } else if (stream.get_path() == "/ready") {
    response = build_readiness_response(*this, *deployment);
  } else if (!can_read_metrics(stream, *deployment)) {
    response = api::build_problem_response(
        {401, "unauthenticated", "Send the metrics token as a Bearer token."});
  } else {
    response.headers.push_back({"Content-Type", "text/plain; version=0.0.4; charset=utf-8"});
    response.body = co_await render_metrics(*this, *deployment);
  }
  co_await stream.send_response(response);
}

}  // namespace holdpoint::runtime
