#include <string>
#include <utility>

#include "gateway/api/api_request.hpp"
#include "gateway/approvals/agent_registry.hpp"
#include "gateway/approvals/approval_service.hpp"
#include "gateway/config/values.hpp"
#include "gateway/identity/directory.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::api {
namespace {

using approvals::AgentRegistry;
using approvals::AgentSummary;

// Runs a coroutine of the registry on the ledger's thread, if the principal is an administrator.
template <class Result, class... Parameters>
Task<Result> call_as_admin(const ApiRequest& api_request,
                           Task<Result> (AgentRegistry::*method)(approval::Principal,
                                                                 Parameters...),
                           Parameters... arguments) {
  const auto directory = api_request.routes.get_settings()->inbox.identity->get_directory();
  if (!directory->is_admin(api_request.principal)) {
    co_return std::unexpected(HttpError{
        403, "not_an_admin",
        "This route is for a person who has one of the `admin_roles` of holdpoint.yaml."});
  }
  auto& service = api_request.routes.get_approval_service();
  auto task = (service.get_agent_registry().*method)(api_request.principal, arguments...);
  co_return co_await run_on(service.get_executor(), std::move(task));
}

void write_agent_fields(JsonWriter& out, const AgentSummary& agent) {
  const approvals::FreezeState& freeze = agent.freeze;
  const bool was_seen = agent.last_seen_at != Time();
  const std::string_view keyless_source = was_seen ? "jwt" : "unknown";
  out.write_field("name", freeze.name).write_field_or_null("tenant", freeze.tenant);
  out.write_field("source", agent.has_key ? "key" : keyless_source);
  out.write_field_or_null("last_seen_at", was_seen ? format_time(agent.last_seen_at) : "");
  out.write_field("frozen", freeze.is_frozen);
  out.write_field_or_null("frozen_at", freeze.is_frozen ? format_time(freeze.changed_at) : "");
  out.write_field_or_null("frozen_by", freeze.is_frozen ? freeze.changed_by : "");
  out.write_field("open_approvals", agent.open_approval_count);
}

ApiResult build_agent_response(const std::expected<AgentSummary, HttpError>& agent) {
  if (!agent) return std::unexpected(agent.error());
  std::string json;
  JsonWriter out(json);
  write_agent_fields(out.begin_object(), *agent);
  if (agent->freeze.is_frozen) {
    out.write_field("voided_approvals", agent->voided_approval_count);
    out.write_field("revoked_permissions", agent->revoked_permission_count);
  }
  out.end_object();
  return build_json_response(std::move(json));
}

}  // namespace

Task<ApiResult> list_agents(ApiRequest& api_request) {
  const auto agents = co_await call_as_admin(api_request, &AgentRegistry::list_agents);
  if (!agents) co_return std::unexpected(agents.error());
  std::string json;
  JsonWriter out(json);
  out.begin_object().write_key("agents").begin_array();
  for (const auto& agent : *agents) {
    write_agent_fields(out.begin_object(), agent);
    out.end_object();
  }
  out.end_array().end_object();
  co_return build_json_response(std::move(json));
}

Task<ApiResult> put_freeze(ApiRequest& api_request) {
  const std::string name = percent_decode(api_request.id);
  const std::string_view query = api_request.stream.get_query();
  const bool is_forced = query == "force=true";
  if (!is_forced && !query.empty() && query != "force=false") {
    co_return std::unexpected(make_malformed_error("The only parameter is force: true or false."));
  }
  if (is_forced && !config::is_name(name)) {
    co_return std::unexpected(make_malformed_error(
        "An agent's name has 1 to 256 bytes of UTF-8, with no control character."));
  }
  co_return build_agent_response(
      co_await call_as_admin(api_request, &AgentRegistry::freeze_agent, name, is_forced));
}

Task<ApiResult> delete_freeze(ApiRequest& api_request) {
  const std::string name = percent_decode(api_request.id);
  co_return build_agent_response(
      co_await call_as_admin(api_request, &AgentRegistry::unfreeze_agent, name));
}

}  // namespace holdpoint::api
