#include <string>
#include <utility>

#include "gateway/api/api_request.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::api {

Task<ApiResult> list_budgets(ApiRequest& api_request) {
  approvals::ApprovalService& service = api_request.routes.get_approval_service();
  const auto reports =
      co_await run_on(service.get_executor(), service.list_budgets(api_request.principal));
  if (!reports) co_return std::unexpected(reports.error());
  std::string json;
  JsonWriter out(json);
  out.begin_object().write_key("budgets").begin_array();
  for (const auto& report : *reports) approval::write_budget_report(out, report);
  out.end_array().end_object();
  co_return build_json_response(std::move(json));
}

}  // namespace holdpoint::api
