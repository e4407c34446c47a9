#pragma once

#include <string_view>

#include "gateway/approvals/approval_service.hpp"
#include "gateway/forward_proxy/certificate_authority.hpp"
#include "gateway/http/server_stream.hpp"
#include "gateway/pipeline/call_log.hpp"
#include "gateway/pipeline/config_snapshot.hpp"
#include "gateway/pipeline/mcp_registry.hpp"

namespace holdpoint::pipeline {

// Runs each call through the steps: route, authenticate, read, evaluate, forward or park, log.
class Pipeline {
 public:
  Pipeline(ConfigProvider snapshot, approvals::ApprovalService& approval_service, CallLog& log,
           ledger::Ledger& ledger)
      : get_snapshot_(std::move(snapshot)),
        approval_service_(approval_service),
        call_log_(log),
        authority_(ledger),
        mcp_registry_(ledger) {}

  // `port_api` is the API at the listener's root. If it is empty, the first path segment names one.
  Task<> handle_request(http::ServerStream& stream, std::string_view port_api);

  // Whether a request on the agents' port belongs to the pipeline and not to the approval API. No
  // request in a tunnel reaches that API.
  static bool handles_request(const http::ServerStream& stream);

  // Counts the calls that named no API of the policy.
  [[nodiscard]] const upstream::CallMetrics& get_unrouted_metrics() const {
    return unrouted_metrics_;
  }

 private:
  Task<> handle_call(http::ServerStream& stream, std::string_view port_api);

  ConfigProvider get_snapshot_;
  approvals::ApprovalService& approval_service_;
  CallLog& call_log_;
  forward_proxy::CertificateAuthority authority_;
  McpRegistry mcp_registry_;
  upstream::CallMetrics unrouted_metrics_;
};

}  // namespace holdpoint::pipeline
