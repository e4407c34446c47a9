#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "approval/budget.hpp"
#include "approval/requirements.hpp"
#include "gateway/config/config.hpp"
#include "gateway/config/environment.hpp"
#include "gateway/http/client_stream.hpp"
#include "gateway/upstream/authenticator.hpp"
#include "gateway/upstream/call_metrics.hpp"
#include "gateway/upstream/object_scan_cache.hpp"
#include "gateway/upstream/rate_limiter.hpp"
#include "policy/match/base_url.hpp"
#include "policy/match/evaluate.hpp"

namespace holdpoint::upstream {

// One API of the policy, with its environment variables resolved.
struct Upstream {
  const policy::Api* api = nullptr;
  policy::BaseUrl base_url;
  http::Origin origin;
  Authenticator::Shared authenticator;
  // Covers everything that affects a verdict or its requirements. Equal on all replicas.
  std::string policy_hash;
  std::shared_ptr<RateLimiter> rate_limiter;
  std::shared_ptr<CallMetrics> metrics;
  // Valid only for the current secrets, so a reload or rotation starts with an empty cache.
  std::shared_ptr<ObjectScanCache> object_scans = std::make_shared<ObjectScanCache>();
  // Unit tests substitute in-memory streams.
  std::function<decltype(http::open_client_stream)> open_stream = http::open_client_stream;

  [[nodiscard]] approval::ApprovalRequirements build_requirements(const policy::Rule& rule) const;
  [[nodiscard]] approval::BudgetLimit build_budget_limit(const policy::Budget& budget) const;
  [[nodiscard]] std::vector<approval::BudgetUse> build_budget_uses(
      const policy::Verdict& verdict) const;
};
using Upstreams = std::map<std::string, Upstream, std::less<>>;

// Adds errors to `environment`. An API that is also in `previous` keeps its counters.
Upstreams resolve_upstreams(const policy::Policy& policy, const config::Config& config,
                            const TlsContext::Shared& trust, config::Environment& environment,
                            const Upstreams& previous);

// The path that the policy evaluates. An empty path is the base URL itself, and is evaluated as /.
inline std::string_view get_policy_path(std::string_view target) {
  const auto path = ascii::split_once(target, '?').first;
  return path.empty() ? "/" : path;
}

}  // namespace holdpoint::upstream
