#include "gateway/runtime/listeners.hpp"

#include <fmt/format.h>

#include <mutex>

#include "gateway/config/reserved_paths.hpp"
#include "gateway/config/values.hpp"
#include "gateway/http1/connection_pool.hpp"
#include "gateway/pipeline/request_context.hpp"
#include "gateway/telemetry/notice.hpp"

namespace holdpoint::runtime {
namespace {

// Logs the first time that the connection limit is reached.
std::function<Response(const HttpError&)> make_agent_error_renderer(std::size_t max_connections,
                                                                    std::size_t configured_limit) {
  return [max_connections, configured_limit,
          once = std::make_shared<std::once_flag>()](const HttpError& error) {
    if (error.code == "overloaded") {
      std::call_once(*once, [&] {
        telemetry::log_notice(
            fmt::format("refusing agents' connections past {}: raise {}", max_connections,
                        max_connections < configured_limit ? "the hard limit on open files"
                                                           : "limits.connections"));
      });
    }
    return protocols::render_error(error);
  };
}

http::ServerOptions make_agent_service(http::ServerOptions service,
                                       const Listeners::Handlers& handlers, std::string own_api) {
  service.handle_request = [handlers, own_api = std::move(own_api)](http::ServerStream& stream) {
    if (!pipeline::Pipeline::handles_request(stream)) return handlers.routes.serve_agents(stream);
    return handlers.proxy.handle_request(stream, own_api);
  };
  return service;
}

http::ServerOptions make_approver_service(http::ServerOptions service,
                                          const Listeners::Handlers& handlers) {
  service.handle_request = [handlers](http::ServerStream& stream) {
    if (HealthEndpoints::handles_path(stream.get_path()))
      return handlers.health_endpoints.serve_request(stream, handlers.deployment.load_cached());
    return handlers.routes.serve_approvers(stream);
  };
  service.render_error = api::build_bad_request_response;
  return service;
}

}  // namespace

Expected<void> Listeners::open(const config::Config& config, const std::vector<EventLoop*>& loops,
                               const DescriptorBudget& descriptor_budget, Handlers handlers) {
  const auto& limits = config.limits;
  http::ConnectionPermit::max_count = descriptor_budget.upstreams;
  const auto create_resource_pool = [&](std::size_t max_connections) {
    return std::make_shared<http::ResourcePool>(http::PerResource<std::size_t>{
        max_connections, descriptor_budget.upstreams, limits.buffer_bytes});
  };
  http::ServerOptions agents{
      .render_error = make_agent_error_renderer(descriptor_budget.agents, limits.connections),
      .max_connections = descriptor_budget.agents,
      .head_timeout = limits.header_timeout,
      .idle_timeout = limits.idle_timeout,
      .resources = create_resource_pool(descriptor_budget.agents)};
  // Approvers have a separate connection limit and memory budget, which agents cannot exhaust.
  http::ServerOptions approvers = agents;
  approvers.max_connections = descriptor_budget.approvers;
  approvers.resources = create_resource_pool(descriptor_budget.approvers);
  approvers.connection_count = std::make_shared<http::ServerOptions::Count>();
  const auto& current = handlers.deployment;
  if (config.tls.agents)
    agents.get_tls_context = [&current] { return current.load_cached()->agents_tls; };
  if (config.tls.approvers)
    approvers.get_tls_context = [&current] { return current.load_cached()->approvers_tls; };
  agent_count_ = agents.connection_count;
  approver_count_ = approvers.connection_count;

  std::vector<std::pair<std::string, config::Address>> ports{{"", config.listen.agents}};
  ports.insert(ports.end(), config.listen.apis.begin(), config.listen.apis.end());
  for (const auto& [api, address] : ports) {
    auto server = http::Server::listen(address.host, address.port, loops,
                                       make_agent_service(agents, handlers, api));
    if (!server) return std::unexpected(server.error());
    agents_.push_back(std::move(*server));
  }
  const auto& address = config.listen.approvers;
  auto server = http::Server::listen(address.host, address.port, loops,
                                     make_approver_service(approvers, handlers));
  if (!server) return std::unexpected(server.error());
  approvers_ = std::move(*server);
  addresses_ = {config::build_listener_url({config.listen.agents.host, agents_.front()->get_port()},
                                           config.tls.agents.has_value()),
                config::build_listener_url({address.host, approvers_->get_port()},
                                           config.tls.approvers.has_value())};
  return {};
}

void Listeners::drain_agents() {
  for (const auto& server : agents_) server->start_drain();
}

}  // namespace holdpoint::runtime
