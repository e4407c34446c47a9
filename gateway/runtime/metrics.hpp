#pragma once

#include <string>

#include "gateway/runtime/health_endpoints.hpp"

namespace holdpoint::runtime {

// Renders the Prometheus text format. Label values are constants or API names, which need no
// escaping, so a client cannot add a series.
Task<std::string> render_metrics(const HealthEndpoints& health_endpoints,
                                 const Deployment& deployment);

}  // namespace holdpoint::runtime
