#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

#include "gateway/pipeline/pipeline.hpp"
#include "gateway/runtime/deployment.hpp"
#include "ledger/ledger.hpp"

namespace holdpoint::runtime {

// Answers /health, /ready and /metrics.
struct HealthEndpoints {
  static bool handles_path(std::string_view path) {
    return path == "/health" || path == "/ready" || path == "/metrics";
  }
  Task<> serve_request(http::ServerStream& stream,
                       std::shared_ptr<const Deployment> deployment) const;

  approvals::ApprovalService& approval_service;
  ledger::Ledger& ledger;
  const pipeline::Pipeline& proxy;
  const telemetry::LogFile& call_log;
  std::function<std::size_t()> connections;
  std::atomic<bool> draining = false, last_reload_failed = false;
  std::atomic<std::uint64_t> reloads = 0, failed_reloads = 0;
};

}  // namespace holdpoint::runtime
