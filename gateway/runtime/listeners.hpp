#pragma once

#include <memory>
#include <vector>

#include "gateway/api/api_server.hpp"
#include "gateway/config/reloadable_value.hpp"
#include "gateway/http1/server.hpp"
#include "gateway/pipeline/pipeline.hpp"
#include "gateway/runtime/descriptor_budget.hpp"
#include "gateway/runtime/health_endpoints.hpp"

namespace holdpoint::runtime {

// The listening sockets and their request handlers.
class Listeners {
 public:
  struct Handlers {
    const config::ReloadableValue<Deployment>& deployment;
    pipeline::Pipeline& proxy;
    api::ApiServer& routes;
    const HealthEndpoints& health_endpoints;
  };

  [[nodiscard]] Expected<void> open(const config::Config& config,
                                    const std::vector<EventLoop*>& loops,
                                    const DescriptorBudget& descriptor_budget, Handlers handlers);

  [[nodiscard]] const config::PublicUrl& get_addresses() const { return addresses_; }
  [[nodiscard]] std::size_t get_agent_connection_count() const { return *agent_count_; }
  [[nodiscard]] std::size_t get_approver_connection_count() const { return *approver_count_; }
  void drain_agents();
  void drain_approvers() { approvers_->start_drain(); }

 private:
  std::vector<std::unique_ptr<http::Server>> agents_;
  std::unique_ptr<http::Server> approvers_;
  std::shared_ptr<http::ServerOptions::Count> agent_count_, approver_count_;
  config::PublicUrl addresses_;
};

}  // namespace holdpoint::runtime
