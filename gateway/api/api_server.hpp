#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "gateway/api/settings.hpp"
#include "gateway/config/reloadable_value.hpp"
#include "gateway/http/server_stream.hpp"
#include "gateway/net/task.hpp"

namespace holdpoint::approvals {
class ApprovalService;
}
namespace holdpoint::ledger {
class Ledger;
}

namespace holdpoint::api {

// Serves the approvals API and the inbox, and delivers notifications. Thread-safe.
// It must outlive the loops, which must outlive the ledger's stop().
class ApiServer {
 public:
  ApiServer(approvals::ApprovalService& get_approval_service, ledger::Ledger& get_ledger)
      : approval_service_(get_approval_service), ledger_(get_ledger) {}

  // Call it before the loops run, and at each reload. `url` is the public URL of the approvers'
  // port, without a trailing slash.
  void apply_settings(ApiSettings settings, const std::string& url);
  // Only on a loop's thread.
  [[nodiscard]] std::shared_ptr<const ApiSettings> get_settings() const {
    return settings_.load_cached();
  }

  Task<> serve_approvers(http::ServerStream& stream);
  // For a path that begins with `config::agents_prefix`. No cookie is accepted.
  Task<> serve_agents(http::ServerStream& stream);

  // Delivers the outbox and removes expired sessions, for as long as its loop runs. Spawn it once.
  Task<> run_in_background();

  [[nodiscard]] approvals::ApprovalService& get_approval_service() const {
    return approval_service_;
  }
  [[nodiscard]] ledger::Ledger& get_ledger() const { return ledger_; }

 private:
  approvals::ApprovalService& approval_service_;
  ledger::Ledger& ledger_;
  config::ReloadableValue<ApiSettings> settings_;
};

// Problem details for a request that cannot be read: the approvers' http::Service::refuse.
Response build_bad_request_response(const HttpError& request);

}  // namespace holdpoint::api
