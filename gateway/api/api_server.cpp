#include "gateway/api/api_server.hpp"

#include <array>
#include <optional>
#include <span>
#include <utility>

#include "gateway/api/api_request.hpp"
#include "gateway/config/reserved_paths.hpp"
#include "gateway/inbox/files.hpp"
#include "gateway/net/event_loop.hpp"
#include "gateway/notifications/outbox.hpp"
#include "gateway/notifications/slack_click.hpp"
#include "gateway/ttl_store/ttl_store.hpp"

namespace holdpoint::api {
namespace {

constexpr std::size_t max_request_bytes = std::size_t{256} << 10U;
constexpr Duration reauthentication_delay(100);

struct Route {
  std::string_view method, path;
  Task<ApiResult> (*handle)(ApiRequest&);
  // A public route does its own authentication, and exists only on the approvers' port.
  bool open = false;
};

// Slack requires a response within three seconds, so the decision is made afterwards.
Task<ApiResult> post_slack_click(ApiRequest& api_request) {
  const auto settings = api_request.routes.get_settings();
  const auto click = notifications::parse_slack_click(
      settings->channels, api_request.stream.get_headers(), api_request.body,
      api_request.routes.get_ledger().get_time());
  if (!click) co_return std::unexpected(HttpError{401, "unauthenticated", click.error().message});
  const Response acknowledgement;
  co_await api_request.stream.send_response(acknowledgement);
  co_await notifications::handle_slack_click(*click, settings->channels, *settings->inbox.identity,
                                             api_request.routes.get_approval_service());
  co_return Response();
}

Task<ApiResult> get_sandbox_profile(ApiRequest& api_request) {
  if (api_request.principal.kind != approval::Principal::Kind::agent) {
    co_return std::unexpected(HttpError{403, "policy_denied", "This route needs an agent's key."});
  }
  co_return build_json_response(api_request.routes.get_settings()->sandbox_profile);
}

// The first matching path wins.
constexpr std::array route_table{
    Route{"GET", "/approvals", list_approvals},
    Route{"DELETE", "/approvals", delete_run},
    Route{"GET", "/approvals/events", stream_events},
    Route{"GET", "/approvals/statistics", get_statistics},
    Route{"GET", "/approvals/standing", list_standing},
    Route{"DELETE", "/approvals/standing/{id}", delete_standing},
    Route{"GET", "/approvals/{id}", get_approval},
    Route{"POST", "/approvals/{id}", post_decision},
    Route{"DELETE", "/approvals/{id}", delete_approval},
    Route{"GET", "/approvals/{id}/result", get_result},
    Route{"GET", "/approvals/{id}/timeline", get_timeline},
    Route{"POST", "/approvals/{id}/resolution", post_resolution},
    Route{"GET", "/agents", list_agents},
    Route{"PUT", "/agents/{name}/freeze", put_freeze},
    Route{"DELETE", "/agents/{name}/freeze", delete_freeze},
    Route{"GET", "/budgets", list_budgets},
    Route{"GET", "/sandbox", get_sandbox_profile},
    Route{"GET", "/session", get_session, true},
    Route{"POST", "/session", post_session, true},
    Route{"DELETE", "/session", delete_session, true},
    Route{"POST", "/session/oidc", post_oidc, true},
    Route{"POST", "/slack/interactions", post_slack_click, true},
};

// Returns the path's `{id}`, empty if `pattern` has none, or nothing if `path` does not match.
std::optional<std::string_view> match_path(std::string_view pattern, std::string_view path) {
  const auto [before, rest] = ascii::split_once(pattern, '{');
  if (!path.starts_with(before)) return std::nullopt;
  path.remove_prefix(before.size());
  const auto id = rest.empty() ? std::string_view() : ascii::split_once(path, '/').first;
  if (path.substr(id.size()) != ascii::split_once(rest, '}').second) return std::nullopt;
  if (id.empty() != rest.empty()) return std::nullopt;
  return id;
}

std::expected<const Route*, Response> find_route(ApiRequest& api_request, std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  std::string_view matched_path;
  std::string allowed;
  for (const Route& route : route_table) {
    if ((route.open && !api_request.sessions) ||
        (!matched_path.empty() && route.path != matched_path))
      continue;
    const auto id = match_path(route.path, path);
    if (!id) continue;
    api_request.id = *id;
    if (route.method == api_request.stream.get_method()) return &route;
    matched_path = route.path;
    allowed.append(allowed.empty() ? "" : ", ").append(route.method);
  }
  if (matched_path.empty())
    return std::unexpected(build_problem_response({404, "not_found", "There is no such route."}));
  Response response =
      build_problem_response({405, "method_not_allowed", "This route takes " + allowed + "."});
  response.headers.push_back({"Allow", allowed});
  return std::unexpected(response);
}

Task<ApiResult> dispatch_route(ApiRequest& api_request, const Route& route) {
  if (!route.open) {
    const auto authenticated = co_await authenticate_request(api_request);
    if (!authenticated) co_return std::unexpected(authenticated.error());
    const approval::Principal& caller = api_request.principal;
    if (!api_request.stream.try_assign_caller(
            caller.tenant, caller.actor.empty() ? "person " + caller.person : caller.actor)) {
      co_return std::unexpected(http::make_share_error(http::Resource::connections));
    }
  }
  if (api_request.stream.has_body()) {
    const Instant began = Instant::clock::now();
    const auto body = co_await api_request.stream.read_body(max_request_bytes);
    if (!body) co_return build_bad_request_response(body.error());
    api_request.body = *body;
    // Otherwise a request could start with a key and finish after its removal.
    if (!route.open && Instant::clock::now() - began > reauthentication_delay) {
      const auto authenticated = co_await authenticate_request(api_request);
      if (!authenticated) co_return std::unexpected(authenticated.error());
    }
  }
  co_return co_await route.handle(api_request);
}

Task<> serve_route(ApiServer& routes, http::ServerStream& stream, std::string_view path,
                   bool sessions) {
  ApiRequest api_request{.routes = routes, .stream = stream, .sessions = sessions};
  const auto route = find_route(api_request, path);
  if (!route) {
    co_await stream.send_response(route.error());
    co_return;
  }
  auto result = co_await dispatch_route(api_request, **route);
  if (stream.get_status() != 0) co_return;  // the handler has written its own response
  // A client that does not read keeps the response in memory.
  if (result && stream.get_method() == "GET" && !stream.try_reserve_memory(result->body.size())) {
    result = std::unexpected(http::make_share_error(http::Resource::buffer_bytes));
  }
  const Response response = result ? std::move(*result) : build_problem_response(result.error());
  co_await stream.send_response(response);
}

Task<> serve_file(http::ServerStream& stream, Response file) {
  co_await stream.send_response(file);
}

}  // namespace

void ApiServer::apply_settings(ApiSettings settings, const std::string& url) {
  settings.inbox.url = settings.channels.inbox_url = url;
  settings_.store(std::make_shared<const ApiSettings>(std::move(settings)));
}

Task<> ApiServer::serve_approvers(http::ServerStream& stream) {
  if (stream.get_method() == "GET" || stream.get_method() == "HEAD") {
    if (auto file = inbox::find_static_file(stream.get_path()))
      return serve_file(stream, std::move(*file));
  }
  return serve_route(*this, stream, stream.get_path(), true);
}

Task<> ApiServer::serve_agents(http::ServerStream& stream) {
  return serve_route(*this, stream, stream.get_path().substr(config::agents_prefix.size()), false);
}

Task<> ApiServer::run_in_background() {
  spawn(ttl_store::run_expiry_loop(ledger_));
  return notifications::deliver_outbox(ledger_, approval_service_, [this] {
    const auto current = get_settings();
    return std::shared_ptr<const notifications::NotificationChannels>(current, &current->channels);
  });
}

Response build_bad_request_response(const HttpError& request) {
  return build_problem_response({request.status, request.code, request.message});
}

}  // namespace holdpoint::api
