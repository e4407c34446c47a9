#pragma once

#include <cstddef>
#include <expected>
#include <string_view>

#include "approval/principal.hpp"
#include "gateway/api/api_server.hpp"
#include "gateway/api/response.hpp"
#include "gateway/http/server_stream.hpp"

// The state of one request to the approvals API, and its handlers.
namespace holdpoint::api {

struct ApiRequest {
  ApiServer& routes;
  http::ServerStream& stream;
  bool sessions = false;  // whether this port accepts the inbox's cookie
  std::string_view id;    // the path's `{id}`
  approval::Principal principal;
  std::string_view body;
};

// sign_in.cpp. authenticate_request() sets `principal`. Call it again after any wait, because the
// credential may have been revoked or its roles changed.
Task<std::expected<void, HttpError>> authenticate_request(ApiRequest& api_request);
Task<ApiResult> get_session(ApiRequest& api_request);
Task<ApiResult> post_session(ApiRequest& api_request);
Task<ApiResult> post_oidc(ApiRequest& api_request);
Task<ApiResult> delete_session(ApiRequest& api_request);

// approvals.cpp
Task<ApiResult> list_approvals(ApiRequest& api_request);
Task<ApiResult> get_statistics(ApiRequest& api_request);
Task<ApiResult> get_approval(ApiRequest& api_request);
Task<ApiResult> get_result(ApiRequest& api_request);
Task<ApiResult> get_timeline(ApiRequest& api_request);
Task<ApiResult> post_decision(ApiRequest& api_request);
Task<ApiResult> post_resolution(ApiRequest& api_request);
Task<ApiResult> delete_approval(ApiRequest& api_request);
Task<ApiResult> delete_run(ApiRequest& api_request);
Task<ApiResult> list_standing(ApiRequest& api_request);
Task<ApiResult> delete_standing(ApiRequest& api_request);

// agents.cpp
Task<ApiResult> list_agents(ApiRequest& api_request);
Task<ApiResult> put_freeze(ApiRequest& api_request);
Task<ApiResult> delete_freeze(ApiRequest& api_request);

// budgets.cpp
Task<ApiResult> list_budgets(ApiRequest& api_request);

// events.cpp. It writes its own response, unless it returns an error.
Task<ApiResult> stream_events(ApiRequest& api_request);

}  // namespace holdpoint::api
